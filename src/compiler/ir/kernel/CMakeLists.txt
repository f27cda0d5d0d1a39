isorun_layer(kernel USES target)
