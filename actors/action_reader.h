// Takes one environment's action out of a reply.
#ifndef ROLLPACK_ACTORS_ACTION_READER_H_
#define ROLLPACK_ACTORS_ACTION_READER_H_

#include <algorithm>
#include <vector>

#include "rollpack/environment.h"
#include "schema/messages.h"

namespace rollpack {

class ActionReader {
 public:
  ActionReader() = default;
  explicit ActionReader(const EnvSpec& spec) : low_(spec.low), high_(spec.high), clipped_(low_) {}

  // Continuous values are clipped to their bounds. Valid until the next call.
  Environment::Action Read(const Actions& reply, int64_t row) {
    if (low_.empty()) return reply.actions[row];
    for (size_t i = 0; i < low_.size(); ++i) {
      clipped_[i] = std::clamp(reply.values[row * low_.size() + i], low_[i], high_[i]);
    }
    return std::span<const float>(clipped_);
  }

 private:
  std::vector<float> low_;
  std::vector<float> high_;
  std::vector<float> clipped_;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ACTION_READER_H_
