isorun_test(module USES module)
