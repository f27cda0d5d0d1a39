isorun_layer(api USES io generation drivers driver_cuda)
target_include_directories(isorun_api PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(isorun_api PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
