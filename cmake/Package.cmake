# What `cmake --install` gives to other projects: find_package(rollpack) and rollpack::replay.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rollpack)
install(TARGETS rollpack_schema rollpack_replay EXPORT rollpack
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY schema/include/ replay/include/ TYPE INCLUDE)
install(EXPORT rollpack NAMESPACE rollpack:: FILE rollpackTargets.cmake DESTINATION ${package_dir})

configure_file(cmake/rollpackConfig.cmake.in rollpackConfig.cmake @ONLY)
write_basic_package_version_file(rollpackConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rollpackConfig.cmake
  ${PROJECT_BINARY_DIR}/rollpackConfigVersion.cmake DESTINATION ${package_dir})
