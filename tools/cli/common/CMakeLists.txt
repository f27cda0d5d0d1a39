isorun_layer(cli USES session drivers io value_files worker HEADERS json)
target_compile_definitions(isorun_cli PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
# Parsing runs once, and CLI11 is large.
set_source_files_properties(program.cpp PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
isorun_compile_in_batches(cli)
