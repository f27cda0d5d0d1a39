isorun_test(expr USES expr)
