isorun_layer(import_common USES tensor interface)
