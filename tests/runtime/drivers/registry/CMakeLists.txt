isorun_test(registry USES drivers)
