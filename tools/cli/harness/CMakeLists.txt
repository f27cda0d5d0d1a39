if(NOT ISORUN_HARNESS)
  return()
endif()

isorun_layer(cli_harness USES cli harness cache HEADERS json UNOPTIMIZED)
