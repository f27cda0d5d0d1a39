isorun_layer(driver_cpu USES device)
