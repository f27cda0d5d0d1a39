isorun_layer(cli_compiling USES cli interface cache HEADERS json UNOPTIMIZED)
target_compile_definitions(isorun_cli_compiling PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
