// A small kind of row for the buffer's tests.
#ifndef ROLLPACK_TESTS_REPLAY_STEPS_H_
#define ROLLPACK_TESTS_REPLAY_STEPS_H_

#include <array>
#include <chrono>
#include <vector>

#include "rollpack/replay_buffer.h"
#include "tests/support/checks.h"

namespace rollpack {

inline constexpr Timeout kNoWait = std::chrono::seconds(0);

struct Step {
  int32_t obs = 0;
  int32_t next_obs = obs + 1;
  int32_t tag = obs;
};

inline std::unique_ptr<ReplayBuffer> MakeBuffer(ReplayOptions options) {
  options.spec = Must(Spec::Create(
      {{"obs", {}, DType::kInt32}, {"next_obs", {}, DType::kInt32}, {"tag", {}, DType::kInt32}}));
  return Must(ReplayBuffer::Create(std::move(options)));
}

inline absl::Status Add(ReplayBuffer& buffer, const std::vector<Step>& steps,
                        const std::vector<int64_t>& streams = {0}, Timeout timeout = kNoWait,
                        std::span<int64_t> ids = {}) {
  const std::array<Column, 3> columns = {{{&steps[0].obs, sizeof(Step)},
                                          {&steps[0].next_obs, sizeof(Step)},
                                          {&steps[0].tag, sizeof(Step)}}};
  return buffer.Add({std::ssize(steps), columns, streams}, timeout, ids);
}

inline std::vector<int32_t> Values(const Block& block, const char* field = "tag") {
  return ToVector(block.values<int32_t>(field));
}

inline std::vector<int32_t> SampleTags(ReplayBuffer& buffer, int64_t size) {
  return Values(Must(buffer.Sample(size, nullptr, kNoWait)).block());
}

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_REPLAY_STEPS_H_
