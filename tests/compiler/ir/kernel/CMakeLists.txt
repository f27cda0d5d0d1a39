isorun_test(kernel USES kernel)
