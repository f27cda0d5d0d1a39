isorun_layer(worker USES io protocol generation drivers HEADERS json)
target_compile_definitions(isorun_worker PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
