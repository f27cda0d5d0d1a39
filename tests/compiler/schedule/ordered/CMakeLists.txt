isorun_test(ordered_schedules USES pipeline session drivers)
