isorun_layer(schedule USES passes kernel)
