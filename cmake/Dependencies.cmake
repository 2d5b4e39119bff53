# Everything comes from the system or from the PyTorch wheel. Nothing is downloaded.

find_package(Threads REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})

# Notes a library that was not found, by its packages' names in Debian and in conda-forge.
macro(rollpack_need found debian conda)
  if(NOT ${found})
    string(APPEND missing_debian " ${debian}")
    string(APPEND missing_conda " ${conda}")
  endif()
endmacro()

find_package(absl QUIET)
rollpack_need(absl_FOUND libabsl-dev libabseil)

find_path(xxHash_INCLUDE_DIR xxhash.h) # Used as a header alone.
set(ROLLPACK_WITH_REPLAY ${xxHash_INCLUDE_DIR})

if(NOT ROLLPACK_REPLAY_ONLY)
  find_package(FlatBuffers QUIET NAMES FlatBuffers flatbuffers Flatbuffers)
  find_package(ZeroMQ QUIET MODULE)
  if(FlatBuffers_FOUND AND ZeroMQ_FOUND)
    set(ROLLPACK_WITH_ACTOR ON)
  endif()
endif()

# Under add_subdirectory each library is there if what it needs is, and the programs are not.
if(PROJECT_IS_TOP_LEVEL)
  rollpack_need(ROLLPACK_WITH_REPLAY libxxhash-dev xxhash)
  if(NOT ROLLPACK_REPLAY_ONLY)
    set(ROLLPACK_WITH_PROGRAMS ON)
    find_package(nlohmann_json QUIET)
    find_package(tomlplusplus QUIET)
    rollpack_need(FlatBuffers_FOUND "libflatbuffers-dev flatbuffers-compiler" flatbuffers)
    rollpack_need(ZeroMQ_FOUND "libzmq3-dev cppzmq-dev" cppzmq)
    rollpack_need(nlohmann_json_FOUND nlohmann-json3-dev nlohmann_json)
    rollpack_need(tomlplusplus_FOUND libtomlplusplus-dev tomlplusplus)
  endif()
else()
  if(NOT ROLLPACK_WITH_REPLAY)
    message(STATUS "rollpack: no rollpack::replay, which needs xxHash")
  endif()
  if(NOT ROLLPACK_WITH_ACTOR AND NOT ROLLPACK_REPLAY_ONLY)
    message(STATUS "rollpack: no rollpack::actor, which needs FlatBuffers, ZeroMQ and cppzmq")
  endif()
endif()
if(missing_debian)
  message(FATAL_ERROR "rollpack needs C++ libraries that are missing. Install them with\n"
    "  sudo apt-get install${missing_debian}\n"
    "or, without root, in the active environment with\n"
    "  conda install -c conda-forge cxx-compiler${missing_conda}")
endif()

find_path(LZ4_INCLUDE_DIR lz4.h)
find_library(LZ4_LIBRARY lz4)
if(NOT (LZ4_INCLUDE_DIR AND LZ4_LIBRARY))
  message(STATUS "rollpack: no compressed fields, which need LZ4")
endif()

# 12.8 is the first toolkit that knows all of ROLLPACK_CUDA_ARCHITECTURES.
if(ROLLPACK_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12.8 QUIET)
elseif(ROLLPACK_CUDA)
  find_package(CUDAToolkit 12.8 REQUIRED)
endif()
if(ROLLPACK_CUDA AND CUDAToolkit_FOUND)
  set(ROLLPACK_WITH_CUDA ON)
  message(STATUS "rollpack: building for CUDA ${CUDAToolkit_VERSION} and the CPU")
else()
  set(ROLLPACK_WITH_CUDA OFF)
  message(STATUS "rollpack: building for the CPU alone (a GPU needs CUDA toolkit 12.8 or newer)")
endif()

if(ROLLPACK_WITH_PROGRAMS AND ROLLPACK_LEARNER)
  include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
endif()
