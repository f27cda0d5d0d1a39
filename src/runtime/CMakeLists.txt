isorun_layer(runtime USES module)
