isorun_layer(runtime USES module PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
