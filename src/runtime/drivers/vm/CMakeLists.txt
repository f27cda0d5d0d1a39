isorun_layer(driver_vm USES device bytecode)
