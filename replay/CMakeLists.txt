rollpack_library(replay
  FOLDERS buffer device download edits encoding eviction feed files gather samplers store windows
  PUBLIC rollpack::schema Threads::Threads
  PRIVATE absl::function_ref absl::str_format)
target_include_directories(rollpack_replay SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})
if(LZ4_INCLUDE_DIR AND LZ4_LIBRARY)
  target_include_directories(rollpack_replay SYSTEM PRIVATE ${LZ4_INCLUDE_DIR})
  target_link_libraries(rollpack_replay PRIVATE ${LZ4_LIBRARY})
  target_compile_definitions(rollpack_replay PRIVATE ROLLPACK_WITH_LZ4)
endif()

if(ROLLPACK_WITH_CUDA)
  rollpack_folders(rollpack_replay cuda)
  list(GET ROLLPACK_CUDA_ARCHITECTURES 0 oldest)
  string(REGEX MATCH "^[0-9]+" oldest ${oldest}) # Such as 90 of 90a.
  target_compile_definitions(rollpack_replay PRIVATE ROLLPACK_OLDEST_GPU=${oldest})
  rollpack_kernels(rollpack_replay kernels/kernels.cu)
else()
  rollpack_folders(rollpack_replay cuda/absent)
endif()
