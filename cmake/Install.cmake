# The programs, both libraries, their headers, and the files that find them. Nothing installed holds an absolute path.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS isorun isorun-rt libisorun-host LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
if(TARGET libisorun-onnxruntime)
  install(TARGETS libisorun-onnxruntime LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
install(TARGETS libisorun libisorun-runtime EXPORT isorun INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY include/isorun TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/isorun")
install(EXPORT isorun NAMESPACE isorun:: FILE isorunConfig.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(package/isorunConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/package/isorunConfigVersion.cmake" DESTINATION "${package_folder}")

function(isorun_install_pkg_config name description)
  file(RELATIVE_PATH headers "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(cmake/isorun.pc.in package/${name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

isorun_install_pkg_config(isorun "Compiles and runs machine learning models")
isorun_install_pkg_config(isorun-runtime "Runs the modules that isorun compiles")

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
string(TOLOWER "isorun-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}" CPACK_PACKAGE_FILE_NAME)
include(CPack)
