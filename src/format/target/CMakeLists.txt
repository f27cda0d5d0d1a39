isorun_layer(target USES base)
