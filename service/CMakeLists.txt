rollpack_library(client FOLDERS client shards transport
  PUBLIC rollpack::codec ZeroMQ::ZeroMQ Threads::Threads)

if(NOT ROLLPACK_WITH_PROGRAMS)
  return()
endif()

rollpack_library(server FOLDERS durable inference recording serve server
  PUBLIC rollpack::client rollpack::replay
  PRIVATE rollpack::settings nlohmann_json::nlohmann_json)
target_include_directories(rollpack_server SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})

rollpack_program(serve SOURCES serve/main.cc LINK rollpack::server)
