isorun_test(passes USES passes fusion)
