# Both libraries export the same C API. They differ in which folder defines api/core/compiler.h.
function(isorun_library target name file layer)
  # As objects, since nothing inside calls the API, and the symbols of archives are hidden.
  add_library(${target} SHARED $<TARGET_OBJECTS:isorun_api>)
  add_library(isorun::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE isorun_${layer} isorun_api)
  isorun_export_c_functions(${target})
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} OUTPUT_NAME ${file} SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  # The host library is opened from the same folder.
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${ISORUN_OWN_FOLDER}" BUILD_WITH_INSTALL_RPATH ON)
endfunction()

isorun_library(libisorun-runtime runtime isorun-runtime api_without_compiler)
if(NOT ISORUN_RUNTIME_ONLY)
  isorun_library(libisorun isorun isorun api_with_compiler)
  target_sources(libisorun PRIVATE entry_points.cpp)
  target_compile_definitions(libisorun PRIVATE ISORUN_VERSION="${PROJECT_VERSION}")
  add_dependencies(libisorun libisorun-host)
  add_dependencies(libisorun-runtime libisorun-host)
endif()
