# Everything comes from the system or from the PyTorch wheel. Nothing is downloaded.

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(FlatBuffers REQUIRED NAMES FlatBuffers flatbuffers Flatbuffers)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)

# Imports a library that ships no CMake package of its own on every system.
function(rollpack_import name header library)
  find_path(${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${name}_LIBRARY ${library} REQUIRED)
  add_library(${name}::${name} UNKNOWN IMPORTED)
  set_target_properties(${name}::${name} PROPERTIES
    IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
endfunction()
rollpack_import(ZeroMQ zmq.hpp zmq)
rollpack_import(xxHash xxhash.h xxhash)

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

if(ROLLPACK_LEARNER)
  include(${CMAKE_CURRENT_LIST_DIR}/LibTorch.cmake)
endif()
