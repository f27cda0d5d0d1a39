isorun_layer(interface USES module)
