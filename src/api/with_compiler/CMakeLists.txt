isorun_layer(api_with_compiler USES api pipeline)
