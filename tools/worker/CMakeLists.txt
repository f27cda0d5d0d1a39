isorun_layer(worker USES protocol session drivers)
target_compile_definitions(isorun_worker PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
