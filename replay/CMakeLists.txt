rollpack_library(replay
  SOURCES block.cc device.cc feed.cc gather.cc pages.cc prefetcher.cc replay_buffer.cc sampler.cc
          store.cc table.cc window.cc
  PUBLIC rollpack::schema Threads::Threads
  PRIVATE absl::str_format)

if(ROLLPACK_WITH_CUDA)
  # The static runtime loads on a machine that has no driver.
  target_sources(rollpack_replay PRIVATE cuda_device.cc)
  target_link_libraries(rollpack_replay PRIVATE CUDA::cudart_static)
else()
  target_sources(rollpack_replay PRIVATE no_cuda.cc)
endif()
