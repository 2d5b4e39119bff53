rollpack_library(client SOURCES address.cc client.cc PUBLIC rollpack::codec ZeroMQ::ZeroMQ)

rollpack_library(server
  SOURCES episode_log.cc inference.cc intake.cc recorder.cc router.cc server.cc sessions.cc
  PUBLIC rollpack::client rollpack::replay)
