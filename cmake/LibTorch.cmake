# Imports the LibTorch inside a PyTorch wheel as LibTorch::cpu and, where it can be used,
# LibTorch::cuda. The wheel's own CMake package is passed over: it demands a CUDA toolkit.

if(SKBUILD)
  set(ROLLPACK_TORCH_PYTHON ${Python_EXECUTABLE})
endif()
find_program(ROLLPACK_TORCH_PYTHON NAMES python3 python HINTS ${PROJECT_SOURCE_DIR}/.venv/bin
  DOC "A Python whose environment has PyTorch")
execute_process(
  COMMAND ${ROLLPACK_TORCH_PYTHON} -c
    "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(EXISTS "${torch_root}/version.py")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${torch_root}/version.py)
  file(READ ${torch_root}/version.py torch_facts)
  string(REGEX MATCH "__version__ = '([^+']*)([^']*)" _ "${torch_facts}")
  set(ROLLPACK_TORCH_VERSION ${CMAKE_MATCH_1})
  set(ROLLPACK_TORCH_VARIANT ${CMAKE_MATCH_2}) # Such as +cu130.
endif()
if(NOT ROLLPACK_TORCH_VERSION VERSION_GREATER_EQUAL 2.11)
  if(NOT ROLLPACK_LEARNER STREQUAL "AUTO")
    message(FATAL_ERROR "${ROLLPACK_TORCH_PYTHON} has no PyTorch 2.11 or newer. Run scripts/setup, "
      "or set ROLLPACK_TORCH_PYTHON to a Python that has it, or pass -DROLLPACK_LEARNER=OFF.")
  endif()
  message(STATUS "rollpack: no LibTorch module, which needs PyTorch 2.11; Python will run image layers")
  return()
endif()

add_library(LibTorch::cpu INTERFACE IMPORTED)
target_include_directories(LibTorch::cpu INTERFACE
  ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
target_link_libraries(LibTorch::cpu INTERFACE
  ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so)

# The two CUDA runtimes share only the driver's streams and memory, so their versions may differ.
if(ROLLPACK_WITH_CUDA AND torch_facts MATCHES "\ncuda[^\n]*= '([0-9]+)\\.")
  set(ROLLPACK_TORCH_CUDA ${CMAKE_MATCH_1})
  add_library(LibTorch::cuda INTERFACE IMPORTED)
  target_link_libraries(LibTorch::cuda INTERFACE
    ${torch_root}/lib/libtorch_cuda.so ${torch_root}/lib/libc10_cuda.so LibTorch::cpu
    ${ROLLPACK_CUDA_RUNTIME})
elseif(ROLLPACK_WITH_CUDA)
  message(WARNING "${torch_root} is not built for CUDA, so image layers will run on the CPU alone.")
endif()
