isorun_test(arena USES compiler)
