# Finds every missing system package at once, before any folder fails on the first of them.

function(isorun_report_missing)
  list(JOIN ARGN " " packages)
  message(FATAL_ERROR "Building isorun needs system packages that are missing. On Debian or Ubuntu, run:\n"
                      "  sudo apt-get install ${packages}\n")
endfunction()

function(isorun_check_prerequisites)
  set(headers
      libcli11-dev=CLI/CLI.hpp
      libflatbuffers-dev=flatbuffers/flatbuffers.h
      libfmt-dev=fmt/core.h
      libprotozero-dev=protozero/pbf_reader.hpp
      libtomlplusplus-dev=toml++/toml.h
      libvulkan-dev=vulkan/vulkan_core.h
      libxxhash-dev=xxhash.h
      libzstd-dev=zstd.h
      nlohmann-json3-dev=nlohmann/json.hpp
      spirv-headers=spirv/unified1/spirv.h
      zlib1g-dev=zlib.h)
  if(ISORUN_BUILD_TESTS)
    list(APPEND headers libgtest-dev=gtest/gtest.h)
  endif()

  set(missing "")
  foreach(entry IN LISTS headers)
    string(REGEX MATCH "(.*)=(.*)" entry "${entry}")
    unset(folder)
    find_path(folder "${CMAKE_MATCH_2}" NO_CACHE)
    if(NOT folder)
      list(APPEND missing "${CMAKE_MATCH_1}")
    endif()
  endforeach()

  find_program(ISORUN_FLATC flatc)
  if(NOT ISORUN_FLATC)
    list(APPEND missing flatbuffers-compiler)
  endif()
  find_package(LLVM 19.1 QUIET CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
  if(NOT LLVM_FOUND)
    list(APPEND missing llvm-19-dev)
  endif()

  if(missing)
    isorun_report_missing(${missing})
  endif()
endfunction()

isorun_check_prerequisites()
