isorun_test(tensor USES tensor)
