isorun_layer(value_files USES protocol io)
