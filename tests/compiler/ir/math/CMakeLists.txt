isorun_test(math USES math)
