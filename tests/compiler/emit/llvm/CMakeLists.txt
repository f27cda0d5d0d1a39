isorun_test(emit_llvm USES emit_llvm driver_cpu)
