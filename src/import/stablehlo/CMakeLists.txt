isorun_layer(import_stablehlo USES import_common ops)

file(GLOB operators CONFIGURE_DEPENDS "operators/*.cpp")
target_sources(isorun_import_stablehlo PRIVATE ${operators})
