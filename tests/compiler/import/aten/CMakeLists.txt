isorun_test(import_aten USES import_aten)
target_compile_definitions(import_aten_test PRIVATE
  ISORUN_PYTORCH_PAGE="${PROJECT_SOURCE_DIR}/docs/models/pytorch.md"
  ISORUN_PYTHON_LIST="${PROJECT_SOURCE_DIR}/python/isorun/_torch_operators.py")
