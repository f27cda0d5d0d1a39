isorun_layer(session USES runtime)
