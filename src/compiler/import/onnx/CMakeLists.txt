isorun_layer(import_onnx USES import_generation io ops)
isorun_operator_families(import_onnx)
