isorun_test(drivers USES drivers legalize emit_bytecode emit_llvm emit_spirv)
