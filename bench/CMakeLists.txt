rollpack_library(transfer_bench
  SOURCES from_store.cc gpu_calls.cc replies.cc sample_rows.cc transfer_bench.cc uploads.cc
  PUBLIC rollpack::replay nlohmann_json::nlohmann_json)
if(ROLLPACK_WITH_CUDA)
  target_compile_definitions(rollpack_transfer_bench PRIVATE ROLLPACK_WITH_CUDA)
  rollpack_kernels(rollpack_transfer_bench kernels.cu)
endif()
rollpack_program(bench-transfer SOURCES transfer_main.cc LINK rollpack::transfer_bench)

if(ROLLPACK_LEARNER)
  rollpack_program(bench-learner SOURCES learner_main.cc round_trip.cc training_step.cc
    LINK rollpack::learner nlohmann_json::nlohmann_json)
endif()
