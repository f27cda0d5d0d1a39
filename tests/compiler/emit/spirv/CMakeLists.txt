find_package(SPIRV-Tools CONFIG REQUIRED)
isorun_test(emit_spirv USES emit_spirv legalize PRIVATE SPIRV-Tools-static)
