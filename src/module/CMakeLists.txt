isorun_layer(module USES target)
