isorun_test(import_stablehlo USES import_stablehlo)
target_compile_definitions(import_stablehlo_test PRIVATE
  ISORUN_STABLEHLO_PAGE="${PROJECT_SOURCE_DIR}/docs/models/stablehlo.md"
  ISORUN_STABLEHLO_CASES="${PROJECT_SOURCE_DIR}/tests/stablehlo/cases")
