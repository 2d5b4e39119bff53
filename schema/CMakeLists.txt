rollpack_library(schema SOURCES env_spec.cc files.cc spec.cc text.cc
  PUBLIC absl::status absl::statusor absl::strings)

if(NOT ROLLPACK_WITH_ACTOR)
  return()
endif()

# Generated code matches one exact flatc, so it is made at build time and stays private.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/wire_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/wire.fbs
  DEPENDS wire.fbs)
rollpack_library(codec SOURCES checks.cc decoder.cc encoder.cc ${generated}/wire_generated.h
  PUBLIC rollpack::schema PRIVATE $<BUILD_INTERFACE:flatbuffers::flatbuffers>)
target_include_directories(rollpack_codec SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)

if(ROLLPACK_WITH_PROGRAMS)
  rollpack_library(settings SOURCES keys.cc settings.cc
    PUBLIC rollpack::schema tomlplusplus::tomlplusplus)
endif()
