isorun_layer(pipeline USES tensor import_common interface cache
             PRIVATE isorun_import_aten isorun_import_checkpoints isorun_import_litert isorun_import_onnx
                     isorun_import_stablehlo isorun_passes isorun_host isorun_emit_llvm isorun_emit_spirv
                     isorun_emit_bytecode)
