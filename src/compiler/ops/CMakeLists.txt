isorun_layer(ops USES tensor)
isorun_compile_in_batches(ops)
