# Everything comes from the system or from the PyTorch wheel. Nothing is downloaded.

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_path(xxHash_INCLUDE_DIR xxhash.h REQUIRED) # Used as a header alone.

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

find_package(FlatBuffers REQUIRED NAMES FlatBuffers flatbuffers Flatbuffers)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

# Not every system has a CMake package for ZeroMQ.
find_path(ZeroMQ_INCLUDE_DIR zmq.hpp REQUIRED)
find_library(ZeroMQ_LIBRARY zmq REQUIRED)
add_library(ZeroMQ::ZeroMQ UNKNOWN IMPORTED)
set_target_properties(ZeroMQ::ZeroMQ PROPERTIES
  IMPORTED_LOCATION ${ZeroMQ_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${ZeroMQ_INCLUDE_DIR})

if(ROLLPACK_LEARNER)
  include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
endif()
