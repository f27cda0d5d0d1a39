isorun_layer(driver_cpu USES runtime)
