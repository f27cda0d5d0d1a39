isorun_layer(legalize USES kernel)
