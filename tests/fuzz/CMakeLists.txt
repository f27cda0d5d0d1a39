# One libFuzzer program for each reader. Only the `fuzz` preset builds them.
if(NOT ISORUN_FUZZ)
  return()
endif()

foreach(reader IN ITEMS aten checkpoint gguf litert message module onnx stablehlo tensor_file)
  add_executable(fuzz_${reader} readers.cpp)
  target_compile_definitions(fuzz_${reader} PRIVATE ISORUN_READER=read_${reader})
  target_link_libraries(fuzz_${reader} PRIVATE isorun_import_aten isorun_import_checkpoints isorun_import_litert isorun_import_onnx
                                               isorun_import_stablehlo isorun_module isorun_protocol)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz_${reader} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin")
endforeach()
target_sources(fuzz_aten PRIVATE json_mutator.cpp)
