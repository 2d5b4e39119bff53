# What `cmake --install` gives to other projects: find_package(rollpack), and its two libraries.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rollpack)

# Each part has a file of its own, so that it can be used without what the others need.
function(rollpack_export part headers)
  install(TARGETS ${ARGN} EXPORT ${part} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  # The headers in sub-folders of include/rollpack/ are for rollpack's other components alone.
  file(GLOB public CONFIGURE_DEPENDS ${headers}/include/rollpack/*.h)
  install(FILES ${public} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rollpack)
  install(EXPORT ${part} NAMESPACE rollpack:: DESTINATION ${package_dir})
endfunction()

rollpack_export(schema schema rollpack_schema)
rollpack_export(replay replay rollpack_replay)
if(ROLLPACK_WITH_ACTOR)
  rollpack_export(actor actors rollpack_actor rollpack_client rollpack_codec)
  install(FILES cmake/FindZeroMQ.cmake DESTINATION ${package_dir})
endif()

configure_file(cmake/rollpackConfig.cmake.in rollpackConfig.cmake @ONLY)
write_basic_package_version_file(rollpackConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rollpackConfig.cmake
  ${PROJECT_BINARY_DIR}/rollpackConfigVersion.cmake DESTINATION ${package_dir})
