isorun_layer(streams USES device)
