isorun_layer(driver_metal USES driver_vulkan)
