isorun_layer(cli_compiling USES cli pipeline HEADERS json UNOPTIMIZED)
