isorun_test(group USES group)
