isorun_layer(driver_cuda USES streams)
