# Most files are short, and would spend half their time parsing the same library headers. Only other projects' headers
# are precompiled, so the layers stay apart, and clang-tidy, which reads no precompiled header, finds a missing include.

set(ISORUN_HEADERS_standard
    algorithm array atomic bit charconv chrono cmath concepts cstddef cstdint cstring deque functional limits map memory
    mutex numbers numeric optional set span stdexcept string string_view unordered_map unordered_set utility variant vector)
set(ISORUN_HEADERS_json ${ISORUN_HEADERS_standard} filesystem thread nlohmann/json.hpp)
set(ISORUN_HEADERS_gtest ${ISORUN_HEADERS_standard} filesystem random gtest/gtest.h)
set(ISORUN_HEADERS_llvm ${ISORUN_HEADERS_standard} llvm/IR/IRBuilder.h llvm/IR/Module.h)

if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  # With a time in it, a precompiled header would never be the same twice for ccache.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

# isorun_precompile(TARGET SET [UNOPTIMIZED])
#
# Starts each source of TARGET from the headers in ISORUN_HEADERS_<SET>. Code that runs once or mostly waits is
# UNOPTIMIZED, which halves the time to compile it.
function(isorun_precompile target set)
  cmake_parse_arguments(ARG UNOPTIMIZED "" "" ${ARGN})
  set(owner isorun_headers_${set})
  if(ARG_UNOPTIMIZED)
    string(APPEND owner _unoptimized)
    set(options -O0)
  endif()
  if(set STREQUAL json)
    # As in base/json.h.
    list(APPEND options -DJSON_DIAGNOSTICS=1)
  endif()
  if(NOT TARGET ${owner})
    file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cpp" CONTENT "")
    add_library(${owner} OBJECT "${PROJECT_BINARY_DIR}/empty.cpp")
    list(TRANSFORM ISORUN_HEADERS_${set} REPLACE "(.+)" "<\\1>" OUTPUT_VARIABLE headers)
    target_precompile_headers(${owner} PRIVATE ${headers})
    target_compile_options(${owner} PRIVATE ${options})
    target_include_directories(${owner} SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
    if(set STREQUAL gtest)
      target_link_libraries(${owner} PRIVATE GTest::gtest)
    endif()
    # A precompiled header holds the paths of its checkout, so ccache must not hand it to another.
    set_target_properties(${owner} PROPERTIES CXX_COMPILER_LAUNCHER "")
  endif()
  target_precompile_headers(${target} REUSE_FROM ${owner})
  target_compile_options(${target} PRIVATE ${options})
endfunction()
