set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# Constant folding and the interpreters must round as generated code does, so the host compiler may not fuse.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off
                    -ffunction-sections -fdata-sections)
# Clang warns at length that libstdc++ 12's own stable_sort calls something deprecated.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles("#include <algorithm>\nint main() { int a[2]{}; std::stable_sort(a, a + 2); }"
                          ISORUN_SORTS_QUIETLY FAIL_REGEX deprecated)
if(NOT ISORUN_SORTS_QUIETLY)
  add_compile_options(-Wno-deprecated-declarations)
endif()
# Files must read the same on every machine, and plain char has no sign on Arm and RISC-V.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  add_compile_options(-fsigned-char)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/Linker.cmake")
add_link_options(${ISORUN_LINK_DROP_UNUSED_CODE})

find_program(ISORUN_CCACHE ccache)
if(ISORUN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Depend mode spares a run of the preprocessor, and precompiled headers need the two kinds of sloppiness.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_DEPEND=1
                                  CCACHE_SLOPPINESS=pch_defines,time_macros "${ISORUN_CCACHE}")
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld ISORUN_HAVE_LLD)
if(ISORUN_HAVE_LLD AND NOT APPLE)
  add_link_options(-fuse-ld=lld)
endif()

if(NOT CMAKE_SYSTEM_NAME STREQUAL Generic)
  find_package(Threads REQUIRED)
endif()
