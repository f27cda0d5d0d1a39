isorun_layer(compiler USES tensor module)
