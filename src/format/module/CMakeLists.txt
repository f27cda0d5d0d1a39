isorun_layer(module USES target)

find_program(ISORUN_FLATC flatc REQUIRED)
add_custom_command(
  OUTPUT schema_generated.h
  COMMAND "${ISORUN_FLATC}" --cpp -o "${CMAKE_CURRENT_BINARY_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs"
  DEPENDS schema.fbs)
target_sources(isorun_module PRIVATE schema_generated.h)
target_include_directories(isorun_module SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
