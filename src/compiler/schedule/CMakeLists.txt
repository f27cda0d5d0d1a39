isorun_layer(schedule USES tensor group kernel FOLDERS cpu gpu ordered)
isorun_compile_in_batches(schedule)
