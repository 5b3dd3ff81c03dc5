# What `cmake --install` gives to C++ programs: the libraries, and find_package(boxops).

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/boxops")
configure_package_config_file(
  cmake/boxops-config.cmake.in boxops-config.cmake
  INSTALL_DESTINATION "${package_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR
  NO_CHECK_REQUIRED_COMPONENTS_MACRO)
write_basic_package_version_file(boxops-config-version.cmake COMPATIBILITY SameMajorVersion)

install(FILES "${PROJECT_BINARY_DIR}/boxops-config.cmake"
              "${PROJECT_BINARY_DIR}/boxops-config-version.cmake"
        DESTINATION "${package_dir}" COMPONENT cpp)
install(TARGETS boxops boxops_core LIBRARY COMPONENT cpp)
if(TARGET boxops_cuda)
  install(TARGETS boxops_cuda LIBRARY COMPONENT cpp)
endif()
