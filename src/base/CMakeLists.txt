isorun_layer(base PRIVATE Threads::Threads)
