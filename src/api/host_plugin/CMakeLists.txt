add_library(libisorun-host MODULE entry.cpp)
target_link_libraries(libisorun-host PRIVATE isorun_host_functions)
target_link_options(libisorun-host PRIVATE
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../exports.map,--no-undefined,--as-needed")
# Its interface is C++, so the name holds the whole version.
set_target_properties(libisorun-host PROPERTIES OUTPUT_NAME "isorun-host-${PROJECT_VERSION}"
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
