isorun_test(io USES io)
