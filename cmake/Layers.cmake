# Adds every folder below `root` that has a CMakeLists.txt.
function(isorun_add_folders root)
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${root}/*/CMakeLists.txt")
  foreach(list IN LISTS lists)
    get_filename_component(folder "${list}" DIRECTORY)
    add_subdirectory("${folder}")
  endforeach()
endfunction()

# isorun_layer(NAME [USES layer...] [PRIVATE library...] [FOLDERS subfolder...] [HEADERS set [UNOPTIMIZED]])
#
# Makes the sources of the current folder and of FOLDERS the static library isorun_NAME. Its include path holds a link
# to this folder alone, so including a header of a layer that is not reachable through USES fails to compile.
# HEADERS is passed to isorun_precompile, and is `standard` by default.
function(isorun_layer name)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE;FOLDERS;HEADERS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND "/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS "*.cpp" ${ARG_FOLDERS})
  if(NOT sources)
    # A layer of headers alone still needs an archive.
    set(sources "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
    file(CONFIGURE OUTPUT "${sources}" CONTENT "")
  endif()
  add_library(isorun_${name} STATIC ${sources})
  if(NOT ARG_HEADERS)
    set(ARG_HEADERS standard)
  endif()
  isorun_precompile(isorun_${name} ${ARG_HEADERS})

  # Includes name a header by its path from the top of the checkout, less any "src/".
  file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REGEX REPLACE "^src/" "" folder "${folder}")
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  get_filename_component(parent "${root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${folder}" SYMBOLIC)
  target_include_directories(isorun_${name} PUBLIC "${root}")

  list(TRANSFORM ARG_USES PREPEND isorun_)
  target_link_libraries(isorun_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()

# isorun_compile_in_batches(NAME)
#
# A unity build, for a layer of many short files that instantiate the same templates. Names that are local to a file
# must then differ throughout the layer.
function(isorun_compile_in_batches name)
  set_target_properties(isorun_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
endfunction()

# isorun_operator_families(NAME)
#
# Adds each operators/FAMILY.cpp to an importer's layer, and lists them as ISORUN_FAMILY(FAMILY) in
# operator_families.inc, so that its registry.cpp can call add_FAMILY_operators.
function(isorun_operator_families name)
  file(GLOB operators CONFIGURE_DEPENDS "operators/*.cpp")
  target_sources(isorun_${name} PRIVATE ${operators})
  list(TRANSFORM operators REPLACE "^.*/(.*)\\.cpp$" "ISORUN_FAMILY(\\1)" OUTPUT_VARIABLE families)
  list(JOIN families "\n" families)
  file(CONFIGURE OUTPUT operator_families.inc CONTENT "${families}\n")
  isorun_compile_in_batches(${name})
  set_source_files_properties(registry.cpp PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

# isorun_test(NAME [OPTIMIZED] [USES layer...] [PRIVATE library...])
#
# Makes the current folder's sources the GoogleTest program NAME_test.
function(isorun_test name)
  cmake_parse_arguments(ARG OPTIMIZED "" "USES;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS "*.cpp")
  add_executable(${name}_test ${sources})
  list(TRANSFORM ARG_USES PREPEND isorun_)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} ${ARG_PRIVATE} GTest::gtest_main)
  target_include_directories(${name}_test PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  # An executable's code would be compiled with -fPIE, which the precompiled header is not.
  set_target_properties(${name}_test PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name}_test PRIVATE -fPIC)
  if(ARG_OPTIMIZED)
    isorun_precompile(${name}_test standard)
  else()
    isorun_precompile(${name}_test gtest UNOPTIMIZED)
  endif()
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin")
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()
