// An actor that has no environment to step, and a server in the same process that answers it.
#ifndef ROLLPACK_BENCH_LEARNER_ROUND_TRIP_H_
#define ROLLPACK_BENCH_LEARNER_ROUND_TRIP_H_

#include <cstdint>
#include <future>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/inference/weight_exchange.h"
#include "learner/metrics/timeline.h"
#include "rollpack/learner/backend.h"
#include "rollpack/learner/model.h"
#include "rollpack/service/policy_session.h"
#include "rollpack/service/server.h"

namespace rollpack {

class RoundTrip {
 public:
  // The policy answers from `weights`, on `device`. As in PPO's runs, steps are recorded
  // in a queue, and a thread sends its rollouts to the device.
  static absl::StatusOr<std::unique_ptr<RoundTrip>> Create(const Model& model, int64_t rows,
                                                           std::shared_ptr<WeightSource> weights,
                                                           const std::shared_ptr<Device>& device,
                                                           const std::string& address,
                                                           Backend& backend);
  ~RoundTrip();

  // Sends one group's step, and waits for its actions.
  absl::Status Go();

 private:
  RoundTrip() = default;

  Timeline timeline_;
  std::unique_ptr<Policy> policy_;
  std::unique_ptr<ReplayBuffer> buffer_;
  std::unique_ptr<Server> server_;
  PolicySession session_;
  uint64_t sequence_ = 0;
  std::vector<float> observations_;  // The observations of two steps, which are sent alternately.
  std::vector<float> rewards_;
  std::vector<uint8_t> flags_;
  std::shared_future<absl::Status> feed_;  // Ends when the buffer is closed, or fails.
};

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_LEARNER_ROUND_TRIP_H_
