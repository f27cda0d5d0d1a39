isorun_layer(tensor USES expr math)
