isorun_layer(schedule USES tensor group kernel FOLDERS cpu gpu ordered reproducible)
isorun_compile_in_batches(schedule)
