if(NOT ISORUN_RUNTIME_ONLY)
  add_executable(isorun isorun.cpp)
  # The compiler, and with it LLVM, is in the library alone.
  target_link_libraries(isorun PRIVATE isorun_cli_compiling isorun_host_functions isorun::isorun)
  if(ISORUN_HARNESS)
    target_link_libraries(isorun PRIVATE isorun_cli_harness)
    target_compile_definitions(isorun PRIVATE ISORUN_HARNESS)
  endif()
  include(GNUInstallDirs)
  file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(isorun PROPERTIES BUILD_RPATH_USE_ORIGIN ON
                        INSTALL_RPATH "${ISORUN_OWN_FOLDER}/${libraries};${ISORUN_OWN_FOLDER}")
endif()

add_executable(isorun-rt isorun_rt.cpp)
target_link_libraries(isorun-rt PRIVATE isorun_cli)
