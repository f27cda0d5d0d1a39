find_package(ZLIB REQUIRED)
isorun_layer(io USES base PRIVATE ZLIB::ZLIB)
