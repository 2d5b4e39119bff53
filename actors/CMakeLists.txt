rollpack_library(actor SOURCES actor.cc cartpole.cc corridor.cc env_group.cc registry.cc
  PUBLIC rollpack::schema PRIVATE rollpack::client rollpack::settings)

rollpack_program(actor SOURCES main.cc LINK rollpack::actor)
