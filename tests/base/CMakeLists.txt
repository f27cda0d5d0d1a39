isorun_test(base USES base)
