isorun_test(cache USES cache)
