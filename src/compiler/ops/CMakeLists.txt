isorun_layer(ops USES tensor)
