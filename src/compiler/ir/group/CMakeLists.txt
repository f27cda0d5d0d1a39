isorun_layer(group USES expr)
