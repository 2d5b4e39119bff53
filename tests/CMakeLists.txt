find_package(GTest REQUIRED)
include(GoogleTest)

rollpack_library(test_support SOURCES support/late_device.cc
  PUBLIC rollpack::replay GTest::gmock GTest::gtest_main)
set(golden ROLLPACK_GOLDEN="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_compile_definitions(rollpack_test_support PUBLIC ${golden})

add_custom_target(rollpack_tests)

# The stand-in implements CUDA 13's runtime.
if(ROLLPACK_WITH_CUDA AND CUDAToolkit_VERSION_MAJOR EQUAL 13 AND NOT ROLLPACK_SANITIZE)
  add_subdirectory(stand_in)
endif()

function(rollpack_discover program filter)
  gtest_discover_tests(${program} TEST_FILTER ${filter} ${ARGN} DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 120 NO_PRETTY_VALUES PROPERTIES TIMEOUT 120)
endfunction()

# rollpack_test(NAME [ON_CUDA] FOLDERS ... EXCEPT ... LINK ...) makes the program NAME_test of the
# sources under FOLDERS, apart from those under EXCEPT. ON_CUDA says that it has tests named */cuda,
# which are listed once more as stand-in/*/cuda.
function(rollpack_test stem)
  cmake_parse_arguments(arg ON_CUDA "" "FOLDERS;EXCEPT;LINK" ${ARGN})
  set(name ${stem}_test)
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${arg_FOLDERS})
  foreach(folder IN LISTS arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ^${folder}/)
  endforeach()
  add_executable(${name} ${sources})
  rollpack_unity(${name} BATCH)
  rollpack_configure(${name})
  add_dependencies(rollpack_tests ${name})
  target_link_libraries(${name} PRIVATE rollpack::test_support ${arg_LINK})
  if(NOT ROLLPACK_SANITIZE)
    target_compile_options(${name} PRIVATE -O0) # Compiling tests takes longer than running them.
  endif()
  rollpack_discover(${name} *)
  if(arg_ON_CUDA AND TARGET stand_in)
    rollpack_relink(${name})
    rollpack_discover(${name}_on_stand_in */cuda TEST_PREFIX stand-in/)
  endif()
endfunction()

rollpack_test(replay ON_CUDA FOLDERS replay)
if(TARGET stand_in)
  rollpack_test(stand_in FOLDERS stand_in EXCEPT stand_in/runtime stand_in/torch LINK stand_in)
  set_target_properties(stand_in_test PROPERTIES ROLLPACK_OWN_CUDA_RUNTIME ON)
  target_link_options(stand_in_test PRIVATE LINKER:--no-as-needed)
endif()

# Built here so that it is linted. tests/python builds and runs it as an outside project.
add_executable(replay_example ${PROJECT_SOURCE_DIR}/examples/cpp/replay.cc)
target_link_libraries(replay_example PRIVATE rollpack::replay)

if(ROLLPACK_REPLAY_ONLY)
  return()
endif()
rollpack_test(bench ON_CUDA FOLDERS bench LINK rollpack::transfer_bench)
rollpack_test(schema FOLDERS schema LINK rollpack::codec flatbuffers::flatbuffers)
rollpack_test(service FOLDERS service LINK rollpack::server rollpack::environments)
rollpack_test(actors FOLDERS actors LINK rollpack::environments rollpack::codec)
set(torch_folders learner/algorithms learner/network learner/reference)
rollpack_test(learner FOLDERS learner EXCEPT ${torch_folders}
  LINK rollpack::learner rollpack::environments nlohmann_json::nlohmann_json)

rollpack_test(fuzz FOLDERS fuzz LINK rollpack::learner)

# scripts/fuzz links it. Elsewhere it is only compiled, so that it is linted.
if(ROLLPACK_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer tools/fuzzer.cc fuzz/targets.cc)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT tools/fuzzer.cc)
endif()
rollpack_configure(fuzzer)
target_compile_definitions(fuzzer PRIVATE ${golden})
target_link_libraries(fuzzer PRIVATE rollpack::learner)

add_executable(actor_example ${PROJECT_SOURCE_DIR}/examples/cpp/actor.cc)
target_link_libraries(actor_example PRIVATE rollpack::actor)

add_executable(probe tools/probe.cc)
rollpack_configure(probe)
target_link_libraries(probe PRIVATE rollpack::environments nlohmann_json::nlohmann_json)
add_dependencies(rollpack_tests probe)

if(TARGET LibTorch::cpu)
  rollpack_test(learner_torch ON_CUDA FOLDERS ${torch_folders}
    LINK rollpack::torch_backend nlohmann_json::nlohmann_json)
  # Smaller units keep the rebuild after an edit well under a minute.
  set_target_properties(learner_torch_test PROPERTIES UNITY_BUILD_BATCH_SIZE 3)
  # A test passes vectors of 16 floats by value, without AVX-512.
  target_compile_options(learner_torch_test PRIVATE -Wno-psabi)
endif()
