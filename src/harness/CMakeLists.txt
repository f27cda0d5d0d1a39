isorun_layer(harness USES protocol io)

file(GLOB sources CONFIGURE_DEPENDS "*/*.cpp")
target_sources(isorun_harness PRIVATE ${sources})
# The harness spends its time waiting for workers; only comparing tensors has to be fast.
list(FILTER sources EXCLUDE REGEX "/compare\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)

# Each becomes NAME.inc, a string literal, so that the program needs no files beside it.
file(GLOB embedded CONFIGURE_DEPENDS "engines/adapters/*.py" "report/*.html")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})
foreach(path IN LISTS embedded)
  get_filename_component(name "${path}" NAME)
  file(READ "${path}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
set_source_files_properties(engines/adapters.cpp report/html.cpp
                            PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/embedded")
