// Turns the stream of Act messages into rows.
#ifndef ROLLPACK_SERVICE_RECORDER_H_
#define ROLLPACK_SERVICE_RECORDER_H_

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "rollpack/rows.h"
#include "service/group.h"

namespace rollpack {

// The observation's fields, `next_X` for each but the mask, then action, log_prob, reward,
// terminated, truncated and policy_version.
absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env);

class Recorder {
 public:
  explicit Recorder(Spec observation);

  // The steps that the group's latest Act completed, as rows of RecordedSpec. The view is valid
  // until the next call, or until the group changes.
  Rows Steps(const Group& group);

 private:
  Spec observation_;
  std::vector<uint8_t> successors_;
  std::vector<Column> columns_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDER_H_
