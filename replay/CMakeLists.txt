rollpack_library(replay
  SOURCES archive.cc assembler.cc bits.cc block.cc buffer_state.cc convert.cc device.cc feed.cc
          gatherer.cc inbox.cc layout.cc options.cc pages.cc prefetcher.cc prioritized_sampler.cc
          replay_buffer.cc replay_buffer_downloads.cc slot_pool.cc store.cc sum_tree.cc table.cc
          table_file.cc unpack_plan.cc window.cc workers.cc
  PUBLIC rollpack::schema Threads::Threads
  PRIVATE absl::function_ref absl::str_format)
target_include_directories(rollpack_replay SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})

if(ROLLPACK_WITH_CUDA)
  target_sources(rollpack_replay PRIVATE cuda_device.cc)
  rollpack_kernels(rollpack_replay kernels.cu)
else()
  target_sources(rollpack_replay PRIVATE no_cuda.cc)
endif()
