isorun_layer(harness USES protocol io)

file(GLOB sources CONFIGURE_DEPENDS "*/*.cpp")
target_sources(isorun_harness PRIVATE ${sources})
# The harness spends its time waiting for workers; only comparing tensors has to be fast.
list(FILTER sources EXCLUDE REGEX "/compare\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)
