# It interprets millions of instructions.
isorun_test(legalize OPTIMIZED USES legalize)
