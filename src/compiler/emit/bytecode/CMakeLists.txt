isorun_layer(emit_bytecode USES emit_common bytecode)
