rollpack_program(bench-transfer SOURCES transfer.cc LINK rollpack::replay nlohmann_json::nlohmann_json)
