rollpack_library(client
  SOURCES address.cc client.cc policy_session.cc remote_buffer.cc security.cc
  PUBLIC rollpack::codec ZeroMQ::ZeroMQ Threads::Threads)

if(NOT ROLLPACK_WITH_PROGRAMS)
  return()
endif()

rollpack_library(server
  SOURCES answers.cc buffer_sessions.cc buffer_writer.cc configs.cc inference.cc intake.cc
          recorder.cc router.cc serve.cc server.cc server_loop.cc sessions.cc
  PUBLIC rollpack::client rollpack::replay
  PRIVATE rollpack::settings nlohmann_json::nlohmann_json)

rollpack_program(serve SOURCES main.cc LINK rollpack::server)
