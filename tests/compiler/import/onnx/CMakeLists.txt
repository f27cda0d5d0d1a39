isorun_test(import_onnx USES import_onnx)
target_compile_definitions(import_onnx_test PRIVATE ISORUN_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/models/operators.md")
