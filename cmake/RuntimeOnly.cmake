# A build of the runtime alone, usually for another machine. All that it needs of other projects is headers, flatc for the
# building machine and, if there is one, zlib.

# A cross compiler must not see this machine's other headers, so it gets a folder of links to these.
function(isorun_link_headers)
  set(links "${PROJECT_BINARY_DIR}/headers")
  file(MAKE_DIRECTORY "${links}")
  set(missing "")
  foreach(entry IN LISTS ARGN)
    string(REGEX MATCH "(.*)=(([^/]*).*)" entry "${entry}")
    unset(folder)
    find_path(folder "${CMAKE_MATCH_2}" PATHS /usr/local/include /usr/include NO_CMAKE_FIND_ROOT_PATH NO_CACHE)
    if(folder)
      file(CREATE_LINK "${folder}/${CMAKE_MATCH_3}" "${links}/${CMAKE_MATCH_3}" SYMBOLIC)
    else()
      list(APPEND missing "${CMAKE_MATCH_1}")
    endif()
  endforeach()
  find_program(ISORUN_FLATC flatc NO_CMAKE_FIND_ROOT_PATH)
  if(NOT ISORUN_FLATC)
    list(APPEND missing flatbuffers-compiler)
  endif()
  if(missing)
    isorun_report_missing(${missing})
  endif()
  include_directories(SYSTEM "${links}")
endfunction()

isorun_link_headers(
  libcli11-dev=CLI/CLI.hpp
  libflatbuffers-dev=flatbuffers/flatbuffers.h
  libfmt-dev=fmt/core.h
  libprotozero-dev=protozero/pbf_reader.hpp
  libxxhash-dev=xxhash.h
  nlohmann-json3-dev=nlohmann/json.hpp)

if(CMAKE_SYSTEM_NAME STREQUAL Generic)
  include(cmake/BareMetal.cmake)
  return()
endif()

# Only what the program and the library link is built.
foreach(folder src/base src/format/target src/format/module src/format/bytecode src/format/io src/runtime/device
               src/runtime/session src/runtime/generation src/runtime/drivers src/api/core src/api/without_compiler
               tools/protocol tools/worker tools/value_files tools/cli/common)
  add_subdirectory(${folder} EXCLUDE_FROM_ALL)
endforeach()
file(GLOB drivers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src/runtime/drivers" src/runtime/drivers/*/CMakeLists.txt)
list(TRANSFORM drivers REPLACE "/CMakeLists.txt" "")
# Vulkan's would ask for its headers. The C API has a part that needs CUDA's.
if(vulkan IN_LIST ISORUN_WITHOUT_DRIVERS)
  list(REMOVE_ITEM drivers vulkan)
endif()
foreach(driver IN LISTS drivers)
  add_subdirectory(src/runtime/drivers/${driver} EXCLUDE_FROM_ALL)
endforeach()
add_subdirectory(tools/cli)
add_subdirectory(src/api)
