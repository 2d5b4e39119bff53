// Set-up that is shared by training a run and evaluating a saved policy.
#ifndef ROLLPACK_LEARNER_RUN_SETUP_H_
#define ROLLPACK_LEARNER_RUN_SETUP_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

#include "rollpack/learner/backend.h"
#include "rollpack/learner/compute_stream.h"
#include "rollpack/learner/config.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/server.h"

namespace rollpack {

// Opens a device through the backend. "auto" is the GPU `gpu` if it can be used, and else the CPU,
// in which case `why_no_gpu` receives the reason.
absl::StatusOr<std::shared_ptr<Device>> OpenDevice(Backend& backend, const std::string& name,
                                                   const Config& config,
                                                   absl::Status* why_no_gpu = nullptr,
                                                   int64_t gpu = 0);

// Completes the configuration for an environment. `actors.envs` then counts each agent as an
// environment, and [model] has what Model::Create needs.
absl::StatusOr<Config> FitToEnvironment(Config config, const EnvSpec& env, Backend& backend);

// The server options that follow from the configuration. The caller sets the address, the security,
// the expected spec and the log.
ServerOptions ServerOptionsFor(const Config& config, int64_t batches);

// Waits until `poll` gives a value, or else `interruption` or the server gives an error.
template <typename Poll>
auto Await(const Server& server, const std::function<absl::Status()>& interruption, Poll poll)
    -> absl::StatusOr<typename decltype(poll())::value_type> {
  while (true) {
    if (auto value = poll()) return *std::move(value);
    RETURN_IF_ERROR(interruption());
    RETURN_IF_ERROR(server.health());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_SETUP_H_
