# Finds every missing system package at once, before any folder fails on the first of them.

if(APPLE)
  # Apple's compiler does not look in Homebrew's folder, and LLVM 19 is kept out of it.
  execute_process(COMMAND brew --prefix OUTPUT_VARIABLE homebrew OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(homebrew)
    list(APPEND CMAKE_PREFIX_PATH "${homebrew}" "${homebrew}/opt/llvm@19" "${homebrew}/opt/lld@19")
    include_directories(SYSTEM "${homebrew}/include")
    link_directories("${homebrew}/lib")
  endif()
endif()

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
      libre2-dev=re2/re2.h
      libspirv-cross-c-shared-dev=spirv_cross/spirv_msl.hpp
      libutf8proc-dev=utf8proc.h
      libvulkan-dev=vulkan/vulkan_core.h
      libxxhash-dev=xxhash.h
      libzstd-dev=zstd.h
      nlohmann-json3-dev=nlohmann/json.hpp
      spirv-headers=spirv/unified1/spirv.h
      zlib1g-dev=zlib.h)
  if(ISORUN_HARNESS)
    list(APPEND headers libsqlite3-dev=sqlite3.h libtomlplusplus-dev=toml++/toml.h)
  endif()
  if(ISORUN_IMAGE_CODECS)
    list(APPEND headers libjpeg-dev=jpeglib.h libpng-dev=png.h libtiff-dev=tiffio.h libwebp-dev=webp/decode.h)
  endif()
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
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    # Its header is in a folder named for its version.
    pkg_check_modules(ISORUN_OPENJPEG QUIET libopenjp2)
  else()
    list(APPEND missing pkg-config)
  endif()
  if(ISORUN_IMAGE_CODECS AND NOT ISORUN_OPENJPEG_FOUND)
    list(APPEND missing libopenjp2-7-dev)
  endif()
  find_package(LLVM 19.1 QUIET CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
  if(NOT LLVM_FOUND)
    list(APPEND missing llvm-19-dev)
  endif()

  if(missing)
    isorun_report_missing(${missing})
  endif()
endfunction()
