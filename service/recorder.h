// Turns the stream of Act messages into rows.
#ifndef ROLLPACK_SERVICE_RECORDER_H_
#define ROLLPACK_SERVICE_RECORDER_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "rollpack/replay_buffer.h"
#include "service/group.h"

namespace rollpack {

// All that can be recorded: each field of the observation and its `next_X`, then action, log_prob,
// reward, terminated, truncated and policy_version.
absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env);
// Those of them that are named. Names that the environment lacks are passed over.
absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env, const std::set<std::string>& names);

class Recorder {
 public:
  // `extras` are what the policy gives beside actions. Fails unless each of the buffer's fields is
  // one of those or of RecordedSpec. A buffer whose fields are yet to follow is given all of them.
  static absl::StatusOr<Recorder> Create(const EnvSpec& env, const Spec& extras,
                                         ReplayBuffer& buffer);

  // The steps that the group's latest Act completed, as rows of those fields. The view is valid
  // until the next call, or until the group changes.
  Rows Steps(const Group& group);

 private:
  Rows WithoutIdle(const Group& group);

  EnvSpec env_;
  Spec row_;
  std::vector<size_t> wanted_;  // For each of its fields, the position among all.
  std::vector<uint8_t> successors_;
  std::vector<Column> all_;
  std::vector<Column> columns_;
  std::vector<uint8_t> busy_rows_;
  std::vector<int64_t> busy_streams_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDER_H_
