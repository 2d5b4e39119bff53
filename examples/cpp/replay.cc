// Learns the value of each state of a five-step chain from prioritized 2-step replay.

#include <rollpack/replay_buffer.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::exit(1);
}

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

}  // namespace

int main() {
  using rollpack::DType;
  const auto buffer = Check(rollpack::ReplayBuffer::Create({
      .capacity = 1000,
      .spec = Check(rollpack::Spec::Create({{"obs", {}, DType::kInt32},
                                            {"next_obs", {}, DType::kInt32},
                                            {"reward", {}, DType::kFloat32},
                                            {"terminated", {}, DType::kBool}})),
      .sampler = rollpack::Prioritized{},
      .window = rollpack::NStep{.n = 2, .gamma = 0.5},
  }));

  // One episode, with a reward of 16 on its last step. A column is an address and a stride, so the
  // rows could also be an array of structs.
  const std::array<int32_t, 6> states = {0, 1, 2, 3, 4, 5};
  const std::array<float, 5> rewards = {0, 0, 0, 0, 16};
  const std::array<bool, 5> terminated = {false, false, false, false, true};
  const std::array<rollpack::Column, 4> columns = {
      {{states.data(), 4}, {&states[1], 4}, {rewards.data(), 4}, {terminated.data(), 1}}};
  const std::array<int64_t, 1> stream = {0};
  Check(buffer->Add({.count = 5, .columns = columns, .streams = stream}));

  std::array<float, 6> value = {};
  for (int update = 0; update < 200; ++update) {
    const rollpack::Batch batch = Check(buffer->Sample(8));
    const rollpack::Block& rows = batch.block();
    std::vector<double> priorities;
    for (int64_t i = 0; i < rows.rows(); ++i) {
      const float target =
          rows.values<float>("reward")[i] +
          rows.values<float>("discount")[i] * value[rows.values<int32_t>("next_obs")[i]];
      float& estimate = value[rows.values<int32_t>("obs")[i]];
      priorities.push_back(std::abs(target - estimate) + 0.1);
      estimate += 0.5F * batch.weights()[i] * (target - estimate);
    }
    Check(buffer->UpdatePriorities(batch.ids(), priorities));
  }
  for (int state = 0; state < 5; ++state) std::printf("V(%d) = %.2f\n", state, value[state]);
}
