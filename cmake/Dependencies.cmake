# Everything comes from the system or from the PyTorch wheel. Nothing is downloaded.

find_package(Threads REQUIRED)
find_package(absl REQUIRED)

# Under add_subdirectory each library is there if what it needs is, and the programs are not.
set(need QUIET)
if(PROJECT_IS_TOP_LEVEL)
  set(need REQUIRED)
endif()

find_path(xxHash_INCLUDE_DIR xxhash.h) # Used as a header alone.
set(ROLLPACK_WITH_REPLAY ${xxHash_INCLUDE_DIR})
if(NOT ROLLPACK_WITH_REPLAY AND PROJECT_IS_TOP_LEVEL)
  message(FATAL_ERROR "rollpack needs xxhash.h")
elseif(NOT ROLLPACK_WITH_REPLAY)
  message(STATUS "rollpack: no rollpack::replay, which needs xxHash")
endif()

if(ROLLPACK_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 13 QUIET)
elseif(ROLLPACK_CUDA)
  find_package(CUDAToolkit 13 REQUIRED)
endif()
if(ROLLPACK_CUDA AND CUDAToolkit_FOUND)
  set(ROLLPACK_WITH_CUDA ON)
  message(STATUS "rollpack: building for CUDA ${CUDAToolkit_VERSION} and the CPU")
else()
  set(ROLLPACK_WITH_CUDA OFF)
  message(STATUS "rollpack: building for the CPU alone (CUDA needs toolkit 13 or newer)")
endif()

if(ROLLPACK_REPLAY_ONLY)
  return()
endif()

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_package(FlatBuffers ${need} NAMES FlatBuffers flatbuffers Flatbuffers)
find_package(ZeroMQ ${need} MODULE)
if(FlatBuffers_FOUND AND ZeroMQ_FOUND)
  set(ROLLPACK_WITH_ACTOR ON)
else()
  message(STATUS "rollpack: no rollpack::actor, which needs FlatBuffers, ZeroMQ and cppzmq")
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(ROLLPACK_WITH_PROGRAMS ON)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

if(ROLLPACK_LEARNER)
  include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
endif()
