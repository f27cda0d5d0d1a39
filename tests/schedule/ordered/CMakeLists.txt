isorun_test(ordered_schedules USES compiler session drivers)
