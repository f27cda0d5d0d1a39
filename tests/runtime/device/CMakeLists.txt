isorun_test(device USES device)
