# For tests/tools/check/test_metal.py.
if(NOT APPLE)
  add_library(moltenvk_stand_in MODULE stand_in.cpp)
  target_link_libraries(moltenvk_stand_in PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(moltenvk_stand_in PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin/moltenvk")
endif()
