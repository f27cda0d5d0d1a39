isorun_test(api USES module PRIVATE isorun::isorun)
