// What training a run and evaluating one both begin with.
#ifndef ROLLPACK_LEARNER_SETUP_H_
#define ROLLPACK_LEARNER_SETUP_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

#include "learner/config.h"
#include "learner/lane.h"
#include "schema/status.h"
#include "service/server.h"

namespace rollpack {

// Opens a device that LibTorch can use too, within learner.max_gpu_gb. For "auto", `why_not` is
// told why that is the CPU.
absl::StatusOr<std::shared_ptr<Device>> OpenTorchDevice(const std::string& name,
                                                        const Config& config,
                                                        absl::Status* why_not = nullptr);

// All but the address, the expected spec and the log.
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

#endif  // ROLLPACK_LEARNER_SETUP_H_
