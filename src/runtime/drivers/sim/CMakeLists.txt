isorun_layer(driver_sim USES driver_vm)
