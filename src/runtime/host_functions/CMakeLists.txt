find_package(PkgConfig REQUIRED)
set(packages re2 libutf8proc)
if(ISORUN_IMAGE_CODECS)
  list(APPEND packages libjpeg libpng libtiff-4>=4.5 libwebp libopenjp2)
  set(folders images)
  set_source_files_properties(table.cpp PROPERTIES COMPILE_DEFINITIONS ISORUN_IMAGE_CODECS)
endif()
pkg_check_modules(CODECS REQUIRED ${packages})
find_package(ZLIB REQUIRED)

if(APPLE OR ISORUN_PORTABLE)
  # Homebrew and conda-forge have no archives of some of these.
  isorun_layer(host_functions USES device FOLDERS ${folders} PRIVATE ${CODECS_LINK_LIBRARIES} ZLIB::ZLIB)
  target_include_directories(isorun_host_functions SYSTEM PRIVATE ${CODECS_INCLUDE_DIRS})
  return()
endif()

# Static libraries, so that `isorun` starts on a machine that has none of these. For JBIG, see images/tiff.cpp.
set(names ${CODECS_STATIC_LIBRARIES})
list(REMOVE_DUPLICATES names)
list(REMOVE_ITEM names jbig m pthread stdc++ z)
set(archives)
foreach(name IN LISTS names)
  find_library(ISORUN_ARCHIVE_${name} lib${name}.a HINTS ${CODECS_STATIC_LIBRARY_DIRS} REQUIRED)
  list(APPEND archives "${ISORUN_ARCHIVE_${name}}")
endforeach()

# Distributions' archives are not position-independent, so a shared library links the shared ones instead.
set(in_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
set(shared ${CODECS_LINK_LIBRARIES})
list(TRANSFORM archives REPLACE "^(.+)$" "$<${in_program}:\\1>")
list(TRANSFORM shared REPLACE "^(.+)$" "$<$<NOT:${in_program}>:\\1>")

# The archives come twice, as they call each other.
isorun_layer(host_functions USES device FOLDERS ${folders}
             PRIVATE ${archives} ${archives} ${shared} ZLIB::ZLIB Threads::Threads)
target_include_directories(isorun_host_functions SYSTEM PRIVATE ${CODECS_INCLUDE_DIRS})
