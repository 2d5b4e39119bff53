# The learner's core, which any program may host. It needs no LibTorch, so it builds quickly and is
# tested under the sanitizers.
rollpack_library(learner
  FOLDERS algorithms checkpoint compute config inference metrics network network/backend network/chain
    network/fused ranks run run/loop search training
  PUBLIC rollpack::games rollpack::server absl::function_ref
  PRIVATE rollpack::settings absl::str_format absl::time nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(rollpack_learner SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})
# These let loops with square roots and comparisons use SIMD, and change no result.
target_compile_options(rollpack_learner PRIVATE -fno-math-errno -fno-trapping-math)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(name_and_flags "avx2;-mavx2;-mfma" "avx512;-mavx512f")
    list(POP_FRONT name_and_flags name)
    target_sources(rollpack_learner PRIVATE network/fused/x86/${name}.cc)
    set_source_files_properties(network/fused/x86/${name}.cc PROPERTIES
      COMPILE_OPTIONS "${name_and_flags};-ffp-contract=fast")
  endforeach()
endif()

if(ROLLPACK_WITH_CUDA)
  rollpack_folders(rollpack_learner compute/cuda)
  target_compile_definitions(rollpack_learner PUBLIC ROLLPACK_WITH_CUDA)
  rollpack_kernel_headers(rollpack_learner algorithms/*.h kernels/*.h losses/*.h)
else()
  rollpack_folders(rollpack_learner compute/cuda/absent)
endif()

rollpack_program(config SOURCES config/config_main.cc
  LINK rollpack::learner rollpack::settings nlohmann_json::nlohmann_json)
rollpack_program(learner SOURCES run/main.cc LINK rollpack::learner)

# scripts/wheel builds a LibTorch module for each release of PyTorch beforehand, in this folder.
if(ROLLPACK_TORCH_MODULES)
  file(GLOB modules ${ROLLPACK_TORCH_MODULES}/librollpack-torch-*.so)
  install(PROGRAMS ${modules} DESTINATION rollpack/bin COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(NOT TARGET LibTorch::cpu)
  return()
endif()

rollpack_library(torch_backend FOLDERS network/torch PUBLIC rollpack::learner LibTorch::cpu)
if(TARGET LibTorch::cuda)
  rollpack_folders(rollpack_torch_backend network/torch/cuda)
  target_link_libraries(rollpack_torch_backend PRIVATE LibTorch::cuda)
  set(needed_torch ${ROLLPACK_TORCH_VERSION}${ROLLPACK_TORCH_VARIANT})
else()
  rollpack_folders(rollpack_torch_backend network/torch/cuda/absent)
  set(needed_torch ${ROLLPACK_TORCH_VERSION})
endif()

# The learner loads this library from its own folder, if its model needs LibTorch. LibTorch has no
# stable ABI, so the name says which PyTorch it is for, and a package may hold several.
add_library(rollpack-torch MODULE network/torch/library_main.cc)
rollpack_configure(rollpack-torch)
set_target_properties(rollpack-torch PROPERTIES OUTPUT_NAME rollpack-torch-${needed_torch}
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(rollpack-torch PRIVATE rollpack::torch_backend)
install(TARGETS rollpack-torch DESTINATION rollpack/bin COMPONENT python EXCLUDE_FROM_ALL)
add_dependencies(rollpack_python rollpack-torch)
