isorun_test(api USES base PRIVATE isorun::isorun)
