# Clang builds the project about twice as fast as GCC, so it is the default where the user has chosen no compiler.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT DEFINED CMAKE_TOOLCHAIN_FILE)
  find_program(ISORUN_CLANG clang-19)
  find_program(ISORUN_CLANGXX clang++-19)
  if(ISORUN_CLANG AND ISORUN_CLANGXX)
    set(CMAKE_C_COMPILER "${ISORUN_CLANG}")
    set(CMAKE_CXX_COMPILER "${ISORUN_CLANGXX}")
  endif()
endif()
