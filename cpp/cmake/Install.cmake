include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_directory "${CMAKE_INSTALL_DATADIR}/cmake/ahuber")
# Off the include path, so that it never shadows another Eigen in the same prefix.
set(bundled_eigen_directory "${CMAKE_INSTALL_INCLUDEDIR}/ahuber/third_party/eigen")

install(TARGETS ahuber EXPORT ahuberTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT ahuberTargets NAMESPACE ahuber:: DESTINATION "${package_directory}")
install(DIRECTORY cpp/include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY third_party/eigen/ DESTINATION "${bundled_eigen_directory}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/licenses/ahuber")

configure_package_config_file(
  cpp/cmake/ahuberConfig.cmake.in "${PROJECT_BINARY_DIR}/ahuberConfig.cmake"
  INSTALL_DESTINATION "${package_directory}" PATH_VARS bundled_eigen_directory)
write_basic_package_version_file(
  "${PROJECT_BINARY_DIR}/ahuberConfigVersion.cmake" COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(
  FILES "${PROJECT_BINARY_DIR}/ahuberConfig.cmake" "${PROJECT_BINARY_DIR}/ahuberConfigVersion.cmake"
        cpp/cmake/ahuberEigen.cmake
  DESTINATION "${package_directory}")
