isorun_layer(driver_hip USES streams)
