isorun_layer(driver_vm USES runtime bytecode)
