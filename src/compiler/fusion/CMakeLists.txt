isorun_layer(fusion USES tensor group)
