isorun_test(session USES session)
