isorun_layer(import_generation USES import_common ops)
