rollpack_library(replay
  SOURCES archive.cc assembler.cc bits.cc block.cc device.cc feed.cc layout.cc options.cc pages.cc
          prefetcher.cc prioritized_sampler.cc replay_buffer.cc store.cc sum_tree.cc table.cc
          table_file.cc window.cc
  PUBLIC rollpack::schema Threads::Threads
  PRIVATE absl::str_format)
target_include_directories(rollpack_replay SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})

if(ROLLPACK_WITH_CUDA)
  # The static runtime loads on a machine that has no driver.
  target_sources(rollpack_replay PRIVATE cuda_device.cc)
  target_link_libraries(rollpack_replay PRIVATE CUDA::cudart_static)
else()
  target_sources(rollpack_replay PRIVATE no_cuda.cc)
endif()
