isorun_test(bytecode USES emit_bytecode)
