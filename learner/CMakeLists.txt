# What a run needs apart from LibTorch. It builds in seconds, and is tested under the sanitizers.
rollpack_library(run
  SOURCES checkpoint.cc config.cc model.cc reports.cc run_folder.cc safetensors.cc trainer.cc
          weight_exchange.cc
  PUBLIC rollpack::server
  PRIVATE rollpack::settings absl::str_format absl::time nlohmann_json::nlohmann_json xxHash::xxHash)
rollpack_program(config SOURCES config_main.cc LINK rollpack::run nlohmann_json::nlohmann_json)

if(NOT ROLLPACK_LEARNER)
  return()
endif()

rollpack_library(learner
  SOURCES algorithm.cc lane.cc network.cc ppo.cc ppo_loss.cc run.cc torch_policy.cc weights.cc
  PUBLIC rollpack::run LibTorch::cpu)
if(TARGET LibTorch::cuda)
  target_sources(rollpack_learner PRIVATE cuda_lane.cc)
  target_link_libraries(rollpack_learner PRIVATE LibTorch::cuda)
else()
  target_sources(rollpack_learner PRIVATE no_cuda_lane.cc)
endif()
rollpack_program(learner SOURCES main.cc LINK rollpack::learner)
