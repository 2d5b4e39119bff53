rollpack_library(actor
  SOURCES actor.cc cartpole.cc catch.cc corridor.cc env_group.cc evaluation.cc exploitability.cc
          kuhn.cc leduc.cc pendulum.cc registry.cc session.cc
  PUBLIC rollpack::schema PRIVATE rollpack::client rollpack::settings)

rollpack_program(actor SOURCES main.cc LINK rollpack::actor)
