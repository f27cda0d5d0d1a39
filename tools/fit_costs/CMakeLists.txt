# For work on the compiler. It is not installed.
if(ISORUN_BUILD_TESTS)
  add_executable(fit_costs fit_costs.cpp)
  target_link_libraries(fit_costs PRIVATE isorun_schedule)
endif()
