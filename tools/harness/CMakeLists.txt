if(NOT ISORUN_HARNESS)
  return()
endif()

# Static, so that `isorun` starts on a machine that has no SQLite.
find_library(ISORUN_ARCHIVE_sqlite3 libsqlite3.a REQUIRED)
isorun_layer(harness USES protocol io value_files HEADERS json UNOPTIMIZED
             PRIVATE "${ISORUN_ARCHIVE_sqlite3}" Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS "*/*.cpp")
target_sources(isorun_harness PRIVATE ${sources})
isorun_compile_in_batches(harness)
# The harness spends its time waiting for workers. Only what walks over tensors or resamples timings has to be fast.
list(FILTER sources INCLUDE REGEX "/(accuracy|compare|inputs|localize|skeleton|statistics/[a-z_]+)\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# Each becomes NAME.inc, a string literal, so that the program needs no files beside it.
file(GLOB embedded CONFIGURE_DEPENDS "engines/adapters/*.py" "*/*.html" "history/*.js")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})
foreach(path IN LISTS embedded)
  get_filename_component(name "${path}" NAME)
  file(READ "${path}" text)
  file(CONFIGURE OUTPUT "embedded/${name}.inc" CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
endforeach()
set_source_files_properties(engines/adapters.cpp history/dashboard.cpp report/html.cpp
                            PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/embedded")
