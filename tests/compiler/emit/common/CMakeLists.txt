isorun_test(emit_common USES emit_common)
