isorun_layer(protocol USES base HEADERS json)
