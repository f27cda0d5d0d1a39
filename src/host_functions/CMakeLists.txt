find_package(PkgConfig REQUIRED)
pkg_check_modules(CODECS REQUIRED re2 libutf8proc libjpeg libpng libtiff-4>=4.5 libwebp libopenjp2)
find_package(ZLIB REQUIRED)

# Static libraries, so that `isorun` starts on a machine that has none of these. For JBIG, see tiff.cpp.
set(names ${CODECS_STATIC_LIBRARIES})
list(REMOVE_DUPLICATES names)
list(REMOVE_ITEM names jbig m pthread stdc++ z)
set(archives)
foreach(name IN LISTS names)
  find_library(ISORUN_ARCHIVE_${name} lib${name}.a HINTS ${CODECS_STATIC_LIBRARY_DIRS} REQUIRED)
  list(APPEND archives "${ISORUN_ARCHIVE_${name}}")
endforeach()

# Twice, as the archives call each other.
isorun_layer(host_functions USES runtime PRIVATE ${archives} ${archives} ZLIB::ZLIB Threads::Threads)
target_include_directories(isorun_host_functions SYSTEM PRIVATE ${CODECS_INCLUDE_DIRS})
