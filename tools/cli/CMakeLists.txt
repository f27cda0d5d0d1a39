if(NOT ISORUN_RUNTIME_ONLY)
  add_executable(isorun isorun.cpp)
  target_link_libraries(isorun PRIVATE isorun_cli_compiling isorun_cli_harness isorun_host_functions)
endif()

add_executable(isorun-rt isorun_rt.cpp)
target_link_libraries(isorun-rt PRIVATE isorun_cli)
