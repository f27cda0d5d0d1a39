cmake_minimum_required(VERSION 3.22)

include(cmake/PreferClang.cmake)
project(isorun VERSION 0.1.0 LANGUAGES C CXX)

option(ISORUN_BUILD_TESTS "Build the test suite" ON)
option(ISORUN_FUZZ "Build the libFuzzer programs of tests/fuzz" OFF)
option(ISORUN_RUNTIME_ONLY "Build only isorun-rt and the C library that has no compiler" OFF)

include(cmake/BuildSettings.cmake)
include(cmake/PrecompiledHeaders.cmake)
include(cmake/Layers.cmake)
include(cmake/Prerequisites.cmake)

if(ISORUN_RUNTIME_ONLY)
  include(cmake/RuntimeOnly.cmake)
  return()
endif()

isorun_check_prerequisites()
isorun_add_folders(src)
isorun_add_folders(tools)
add_subdirectory(python)
if(NOT SKBUILD)
  include(cmake/Install.cmake)
endif()

if(ISORUN_BUILD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  isorun_add_folders(tests)
endif()
