rollpack_library(actor FOLDERS evaluation loop PUBLIC rollpack::schema PRIVATE rollpack::client)

if(NOT ROLLPACK_WITH_PROGRAMS)
  return()
endif()

# Environments are compiled one by one, so that each may use any name for its constants.
file(GLOB environments CONFIGURE_DEPENDS envs/*.cc poker/*.cc)
rollpack_library(environments FOLDERS play program SOURCES ${environments}
  PUBLIC rollpack::actor rollpack::games PRIVATE rollpack::client rollpack::settings)

rollpack_program(actor SOURCES program/main.cc LINK rollpack::environments)
