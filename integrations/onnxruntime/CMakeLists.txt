# The plug-in needs ONNX Runtime's headers, of 1.24 or later, and not its library. scripts/setup.sh puts them in .cache.
file(GLOB marker CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/.cache/onnxruntime/include")
find_path(ISORUN_ONNXRUNTIME_HEADERS onnxruntime_env_config_keys.h HINTS ${marker}
          PATH_SUFFIXES onnxruntime onnxruntime/core/session NO_CMAKE_FIND_ROOT_PATH)
if(NOT ISORUN_ONNXRUNTIME_HEADERS)
  message(STATUS "Leaving out the ONNX Runtime plug-in: the headers of ONNX Runtime 1.24 or later are not found")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS "*.cpp")
add_library(libisorun-onnxruntime MODULE ${sources})
target_link_libraries(libisorun-onnxruntime PRIVATE isorun::isorun)
# Of isorun's own headers, it reads only the field numbers of ONNX.
target_include_directories(libisorun-onnxruntime PRIVATE "${PROJECT_SOURCE_DIR}/src/format/io")
target_include_directories(libisorun-onnxruntime SYSTEM PRIVATE "${ISORUN_ONNXRUNTIME_HEADERS}")
set_target_properties(libisorun-onnxruntime PROPERTIES OUTPUT_NAME isorun-onnxruntime UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" INSTALL_RPATH "${ISORUN_OWN_FOLDER}"
                      BUILD_WITH_INSTALL_RPATH ON)
if(NOT APPLE)
  # ONNX Runtime closes the library when it is unregistered, and isorun's threads and GPU drivers outlive that.
  target_link_options(libisorun-onnxruntime PRIVATE LINKER:-z,nodelete
                      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endif()
