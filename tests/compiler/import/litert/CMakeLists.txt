isorun_test(import_litert USES import_litert)
target_compile_definitions(import_litert_test PRIVATE ISORUN_LITERT_PAGE="${PROJECT_SOURCE_DIR}/docs/models/litert.md")
