# Linux with glibc 2.28 or later, from the conda-forge environment that scripts/release.sh makes. The C++ library is
# linked statically and hidden, since old systems have an old one.
set(tools "$ENV{ISORUN_PORTABLE_TOOLS}")
set(ISORUN_PORTABLE ON)
set(ISORUN_BUNDLED_LICENSES "${tools}/licenses")

set(CMAKE_C_COMPILER "${tools}/bin/clang")
set(CMAKE_CXX_COMPILER "${tools}/bin/clang++")
set(CMAKE_SYSROOT "${tools}/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu/sysroot")
set(CMAKE_CXX_FLAGS_INIT "-isystem ${tools}/include")
foreach(kind IN ITEMS EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -Wl,--exclude-libs,ALL,--as-needed,-rpath-link,${tools}/lib")
endforeach()

# Nothing may come from the system that builds.
set(CMAKE_FIND_ROOT_PATH "${tools}")
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
list(APPEND CMAKE_PREFIX_PATH "${tools}")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
set(LLVM_DIR "${tools}/lib/cmake/llvm" CACHE PATH "")
set(ISORUN_ARCHIVE_sqlite3 "${tools}/lib/libsqlite3.so" CACHE FILEPATH "conda-forge has no archive of SQLite")
