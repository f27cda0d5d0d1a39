find_package(SPIRV-Headers CONFIG REQUIRED)
isorun_layer(emit_spirv USES emit_common PRIVATE SPIRV-Headers::SPIRV-Headers)
