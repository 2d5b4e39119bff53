rollpack_library(transfer_bench FOLDERS transfer PUBLIC rollpack::replay nlohmann_json::nlohmann_json)
if(ROLLPACK_WITH_CUDA)
  target_compile_definitions(rollpack_transfer_bench PRIVATE ROLLPACK_WITH_CUDA)
  rollpack_kernels(rollpack_transfer_bench transfer/kernels.cu)
endif()
rollpack_program(bench-transfer SOURCES transfer/main.cc LINK rollpack::transfer_bench)

rollpack_program(bench-games SOURCES games/main.cc LINK rollpack::environments rollpack::replay)

if(TARGET LibTorch::cpu)
  rollpack_library(learner_bench FOLDERS learner PUBLIC rollpack::torch_backend)
  if(ROLLPACK_WITH_CUDA)
    rollpack_kernel_headers(rollpack_learner_bench learner/cross_entropy.h)
  endif()
  rollpack_program(bench-learner SOURCES learner/main.cc
    LINK rollpack::learner_bench nlohmann_json::nlohmann_json)
endif()

# It is run from build/bin/, and is not part of the Python package.
add_executable(bench-contention contention/main.cc)
rollpack_configure(bench-contention)
target_link_libraries(bench-contention PRIVATE rollpack::replay)
