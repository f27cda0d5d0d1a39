add_library(cuda_stand_in SHARED libcuda.cpp)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                               LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test-bin/stand-in")
