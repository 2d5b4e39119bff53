cmake_minimum_required(VERSION 3.25)
project(replay_example CXX)

find_package(rollpack REQUIRED)
add_executable(replay replay.cc)
target_link_libraries(replay PRIVATE rollpack::replay)
