isorun_test(contract_schedule USES schedule drivers legalize emit_bytecode emit_llvm emit_spirv)
target_sources(contract_schedule_test PRIVATE "${PROJECT_SOURCE_DIR}/tests/runtime/drivers/rig.cpp")
