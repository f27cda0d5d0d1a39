isorun_layer(passes USES tensor)
