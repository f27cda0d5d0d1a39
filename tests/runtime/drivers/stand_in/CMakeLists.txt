add_library(cuda_stand_in SHARED libcuda.cpp)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                               LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin/stand-in")

add_library(hip_stand_in SHARED libamdhip64.cpp)
set_target_properties(hip_stand_in PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7 CXX_VISIBILITY_PRESET default
                                              LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin/stand-in-hip")

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(intel_stand_in SHARED intel_kernel.cpp)
  target_link_libraries(intel_stand_in PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(intel_stand_in PROPERTIES CXX_VISIBILITY_PRESET default
                                                  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin/stand-in-intel")
endif()
