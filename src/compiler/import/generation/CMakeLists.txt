isorun_layer(import_generation USES import_common io ops HEADERS json)
