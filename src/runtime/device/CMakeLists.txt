isorun_layer(device USES module PRIVATE Threads::Threads)
