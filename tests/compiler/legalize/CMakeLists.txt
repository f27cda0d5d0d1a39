isorun_test(legalize USES legalize)
# It interprets millions of instructions.
target_compile_options(legalize_test PRIVATE -O1)
