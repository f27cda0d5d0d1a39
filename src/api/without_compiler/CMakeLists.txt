isorun_layer(api_without_compiler USES api)
