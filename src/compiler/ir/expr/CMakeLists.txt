isorun_layer(expr USES base)
