isorun_layer(import_checkpoints USES import_generation io HEADERS json)
