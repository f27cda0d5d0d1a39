isorun_layer(cli_harness USES cli harness cache HEADERS json UNOPTIMIZED)
