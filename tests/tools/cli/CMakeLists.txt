isorun_test(cli USES io)
add_dependencies(cli_test isorun isorun-rt)
target_compile_definitions(cli_test PRIVATE ISORUN_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
