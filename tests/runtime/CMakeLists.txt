isorun_test(runtime USES runtime)
