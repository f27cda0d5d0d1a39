isorun_layer(protocol USES base)
