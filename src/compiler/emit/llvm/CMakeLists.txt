find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)

# Static libraries, so that users need no LLVM and only these back ends are carried.
isorun_layer(emit_llvm USES emit_common HEADERS llvm
             PRIVATE LLVMX86CodeGen LLVMAArch64CodeGen LLVMRISCVCodeGen LLVMNVPTXCodeGen LLVMAMDGPUCodeGen LLVMScalarOpts)
target_include_directories(isorun_emit_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# Mesa and Triton bring their own LLVM into the process, and must not bind to this one.
target_link_options(isorun_emit_llvm INTERFACE ${ISORUN_LINK_HIDE_ARCHIVES})
# Debian's LLVM names libz3 as a dependency, yet nothing that is linked here calls it.
target_link_options(isorun_emit_llvm INTERFACE ${ISORUN_LINK_DROP_UNUSED_LIBRARIES})
