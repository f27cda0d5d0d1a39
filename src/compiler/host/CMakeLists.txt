isorun_layer(host USES fusion schedule legalize module)
