# A wheel is built for the interpreter that asks for it. Any other build makes the package only if .venv can.
if(NOT SKBUILD)
  if(NOT Python_EXECUTABLE)
    set(Python_EXECUTABLE "${PROJECT_SOURCE_DIR}/.venv/bin/python")
  endif()
  # The setup script writes this file last, so a build that was configured before it ran still gains the package.
  file(GLOB marker CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/.venv/requirements.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${marker})
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir RESULT_VARIABLE failed
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(failed)
    message(STATUS "Leaving out the Python package: ${Python_EXECUTABLE} has no nanobind")
    return()
  endif()
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  isorun_report_missing(python3-dev)
endif()
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/isorun")
nanobind_add_module(isorun_python STABLE_ABI NB_SUPPRESS_WARNINGS exchange.cpp native.cpp runner.cpp torch_call.cpp
                    torch_weights.cpp wrapper.cpp)
target_link_libraries(isorun_python PRIVATE isorun::isorun)
set_target_properties(isorun_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}"
                      INSTALL_RPATH "${ISORUN_OWN_FOLDER}")

# With these links, build/release/python can go on PYTHONPATH.
file(MAKE_DIRECTORY "${package}/capi")
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/isorun" "isorun/*.py")
foreach(file IN LISTS files)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/isorun/${file}" "${package}/${file}" SYMBOLIC)
endforeach()
if(TARGET libisorun-onnxruntime)
  set(plugin libisorun-onnxruntime)
  add_dependencies(isorun_python ${plugin})
  file(CREATE_LINK "../../lib/${plugin}.so" "${package}/${plugin}.so" SYMBOLIC)
endif()

if(SKBUILD)
  set(wheel COMPONENT wheel EXCLUDE_FROM_ALL)
  install(TARGETS isorun_python libisorun libisorun-host ${plugin} LIBRARY DESTINATION isorun NAMELINK_SKIP ${wheel})
  # The command lies beside the library that it links, and a script on the PATH starts it.
  install(TARGETS isorun RUNTIME DESTINATION isorun ${wheel})
  install(PROGRAMS command.py RENAME isorun DESTINATION "${SKBUILD_SCRIPTS_DIR}" ${wheel})
  if(ISORUN_BUNDLED_LICENSES)
    install(DIRECTORY "${ISORUN_BUNDLED_LICENSES}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses/bundled" ${wheel})
  endif()
endif()
