isorun_test(statistics USES harness)
