isorun_layer(tensor USES expr math)
isorun_compile_in_batches(tensor)
