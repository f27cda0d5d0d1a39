isorun_layer(schedule USES tensor group kernel FOLDERS cpu gpu ordered)
