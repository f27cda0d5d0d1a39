isorun_layer(passes USES tensor)
isorun_compile_in_batches(passes)
