isorun_layer(bytecode USES base target)
# Without errno, square roots vectorise.
set_source_files_properties(lanes.cpp PROPERTIES COMPILE_OPTIONS -fno-math-errno SKIP_PRECOMPILE_HEADERS ON)
