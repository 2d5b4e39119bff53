# What a run needs apart from LibTorch. It builds in seconds, and is tested under the sanitizers.
rollpack_library(run
  SOURCES checkpoint.cc checkpointer.cc config.cc devices.cc model.cc reports.cc run_folder.cc
          safetensors.cc saved_buffer.cc timeline.cc trainer.cc weight_exchange.cc
  PUBLIC rollpack::server absl::function_ref
  PRIVATE rollpack::settings absl::str_format absl::time nlohmann_json::nlohmann_json)
target_include_directories(rollpack_run SYSTEM PRIVATE ${xxHash_INCLUDE_DIR})
rollpack_program(config SOURCES config_main.cc LINK rollpack::run rollpack::settings nlohmann_json::nlohmann_json)

if(NOT ROLLPACK_LEARNER)
  return()
endif()

rollpack_library(learner
  SOURCES distribution.cc dqn.cc evaluate_saved.cc lane.cc linear.cc network.cc plan.cc ppo.cc
          ppo_loss.cc regret.cc run.cc setup.cc small_product.cc torch_learner.cc torch_policy.cc
          weights.cc
  PUBLIC rollpack::run LibTorch::cpu)
if(TARGET LibTorch::cuda)
  target_sources(rollpack_learner PRIVATE cuda_lane.cc)
  target_link_libraries(rollpack_learner PRIVATE LibTorch::cuda)
  set(needed_torch ${ROLLPACK_TORCH_VERSION}${ROLLPACK_TORCH_VARIANT})
else()
  target_sources(rollpack_learner PRIVATE no_cuda_lane.cc)
  set(needed_torch ${ROLLPACK_TORCH_VERSION})
endif()
rollpack_program(learner SOURCES main.cc LINK rollpack::learner)

# LibTorch has no stable ABI, so the launcher checks the PyTorch that it finds against this.
file(CONFIGURE OUTPUT torch-version CONTENT "${needed_torch}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/torch-version DESTINATION rollpack/bin
  COMPONENT python EXCLUDE_FROM_ALL)
