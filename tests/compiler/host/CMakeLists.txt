isorun_test(host USES host)
