isorun_layer(math USES expr)
