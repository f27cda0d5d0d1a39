isorun_layer(cli USES session drivers io worker)
target_compile_definitions(isorun_cli PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
# Parsing runs once, and CLI11 is large.
set_source_files_properties(program.cpp PROPERTIES COMPILE_OPTIONS -Os)
