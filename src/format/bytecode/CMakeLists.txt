isorun_layer(bytecode USES base)
# Without errno, square roots vectorise.
target_compile_options(isorun_bytecode PRIVATE -fno-math-errno)
