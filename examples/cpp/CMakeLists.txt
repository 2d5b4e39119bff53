cmake_minimum_required(VERSION 3.25)
project(rollpack_examples CXX)

find_package(rollpack REQUIRED)

if(TARGET rollpack::replay)
  add_executable(replay replay.cc)
  target_link_libraries(replay PRIVATE rollpack::replay)
endif()

if(TARGET rollpack::actor)
  add_executable(actor actor.cc)
  target_link_libraries(actor PRIVATE rollpack::actor)
endif()
