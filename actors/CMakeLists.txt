rollpack_library(actor SOURCES actor.cc actor_loop.cc evaluation.cc exploitability.cc native_group.cc
  PUBLIC rollpack::schema PRIVATE rollpack::client)

if(NOT ROLLPACK_WITH_PROGRAMS)
  return()
endif()

rollpack_library(environments
  SOURCES cartpole.cc catch.cc corridor.cc kuhn.cc leduc.cc pendulum.cc program.cc registry.cc
  PUBLIC rollpack::actor PRIVATE rollpack::client rollpack::settings)

rollpack_program(actor SOURCES main.cc LINK rollpack::environments)
