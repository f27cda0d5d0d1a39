isorun_layer(io USES base)

find_package(ZLIB QUIET)
if(ZLIB_FOUND)
  target_link_libraries(isorun_io PRIVATE ZLIB::ZLIB)
  set_source_files_properties(zip_codec.cpp PROPERTIES COMPILE_DEFINITIONS ISORUN_HAVE_ZLIB)
endif()
