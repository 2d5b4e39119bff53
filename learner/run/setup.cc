#include "learner/run/setup.h"

#include <utility>

#include "learner/config/seeds.h"

namespace rollpack {

absl::StatusOr<std::shared_ptr<Device>> OpenDevice(Backend& backend, const std::string& name,
                                                   const Config& config, absl::Status* why_no_gpu,
                                                   int64_t gpu) {
  if (name != "auto") return backend.OpenDevice(name, config);
  absl::StatusOr<std::shared_ptr<Device>> opened =
      backend.OpenDevice(gpu == 0 ? "cuda" : absl::StrCat("cuda:", gpu), config);
  if (why_no_gpu != nullptr) *why_no_gpu = opened.status();
  return opened.ok() ? opened : backend.OpenDevice("cpu", config);
}

absl::StatusOr<Config> FitToEnvironment(Config config, const EnvSpec& env, Backend& backend) {
  config.actors.envs *= env.agents;
  config.model.layout = env.layout;
  if (!config.model.is_users()) return config;
  ASSIGN_OR_RETURN(UserEncoder encoder, backend.DescribeEncoder(config, env));
  config.model.encoder = std::make_shared<const UserEncoder>(std::move(encoder));
  return config;
}

ServerOptions ServerOptionsFor(const Config& config, int64_t batches) {
  return {.address = {},
          .env = config.env.toml,
          .envs = config.actors.envs,
          .seed = SeedFor(config.run.seed, batches),
          .flat = true,
          .policy_has_memory = config.model.has_memory(),
          .peer_timeout = Milliseconds(config.actors.timeout_seconds),
          .socket_threads = config.learner.socket_threads};
}

}  // namespace rollpack
