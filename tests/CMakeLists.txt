find_package(GTest REQUIRED)
include(GoogleTest)

rollpack_library(test_support SOURCES support/late_device.cc
  PUBLIC rollpack::replay GTest::gmock GTest::gtest_main)
target_compile_definitions(rollpack_test_support PUBLIC
  ROLLPACK_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")

add_custom_target(rollpack_tests)

# rollpack_test(FOLDER LIBRARY ...) makes one program of the sources in FOLDER.
function(rollpack_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  string(REPLACE "/" "_" name ${folder}_test)
  add_executable(${name} ${sources})
  rollpack_configure(${name})
  add_dependencies(rollpack_tests ${name})
  target_link_libraries(${name} PRIVATE rollpack::test_support ${ARGN})
  if(NOT ROLLPACK_SANITIZE)
    target_compile_options(${name} PRIVATE -O0) # Compiling tests takes longer than running them.
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES
    PROPERTIES TIMEOUT 120)
endfunction()

rollpack_test(replay)

# Built here so that it is linted. tests/python builds and runs it as an outside project.
add_executable(replay_example ${PROJECT_SOURCE_DIR}/examples/cpp/replay.cc)
target_link_libraries(replay_example PRIVATE rollpack::replay)

if(ROLLPACK_REPLAY_ONLY)
  return()
endif()
rollpack_test(bench rollpack::transfer_bench)
rollpack_test(schema rollpack::codec flatbuffers::flatbuffers)
rollpack_test(service rollpack::server rollpack::environments)
rollpack_test(actors rollpack::environments rollpack::codec)
rollpack_test(learner rollpack::run nlohmann_json::nlohmann_json)

rollpack_test(fuzz rollpack::run)

# scripts/fuzz links it. Elsewhere it is only compiled, so that it is linted.
if(ROLLPACK_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer tools/fuzzer.cc fuzz/targets.cc)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT tools/fuzzer.cc)
endif()
rollpack_configure(fuzzer)
target_link_libraries(fuzzer PRIVATE rollpack::run)

add_executable(actor_example ${PROJECT_SOURCE_DIR}/examples/cpp/actor.cc)
target_link_libraries(actor_example PRIVATE rollpack::actor)

add_executable(probe tools/probe.cc)
rollpack_configure(probe)
target_link_libraries(probe PRIVATE rollpack::environments nlohmann_json::nlohmann_json)
add_dependencies(rollpack_tests probe)

if(ROLLPACK_LEARNER)
  rollpack_test(learner/torch rollpack::learner nlohmann_json::nlohmann_json)
endif()
