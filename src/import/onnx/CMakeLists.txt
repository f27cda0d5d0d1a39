isorun_layer(import_onnx USES import_common ops)

file(GLOB operators CONFIGURE_DEPENDS "operators/*.cpp")
target_sources(isorun_import_onnx PRIVATE ${operators})

# The registry calls add_NAME_operators for each file operators/NAME.cpp.
list(TRANSFORM operators REPLACE "^.*/(.*)\\.cpp$" "ISORUN_FAMILY(\\1)" OUTPUT_VARIABLE families)
list(JOIN families "\n" families)
file(CONFIGURE OUTPUT operator_families.inc CONTENT "${families}\n")
set_source_files_properties(registry.cpp PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
