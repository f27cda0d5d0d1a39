isorun_layer(session USES device)
