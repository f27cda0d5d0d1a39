isorun_layer(generation USES session)
