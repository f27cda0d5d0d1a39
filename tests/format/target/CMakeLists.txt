isorun_test(target USES target)
