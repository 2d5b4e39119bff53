// Turns completed steps into rows of the buffer's fields.
#ifndef ROLLPACK_SERVICE_RECORDING_RECORDER_H_
#define ROLLPACK_SERVICE_RECORDING_RECORDER_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/env_spec.h"
#include "rollpack/replay_buffer.h"
#include "service/recording/completed_steps.h"

namespace rollpack {

// Single-threaded.
class Recorder {
 public:
  // `extras` are the fields that the policy returns beside its actions. Fails unless each of the
  // buffer's fields is in `extras` or in RecordedSpec. A buffer that still waits for its fields
  // (`fields_follow`) is given every field of both.
  static absl::StatusOr<Recorder> Create(const EnvSpec& env, const Spec& extras,
                                         ReplayBuffer& buffer);

  // `answer` holds the actions that were taken, and `new_observations` the resulting observations
  // as packed rows. The result points into the arguments, and is valid until the next call.
  Rows ToRows(const CompletedSteps& steps, const PolicyAnswer& answer,
              std::span<const uint8_t> new_observations);

 private:
  const uint8_t* NextObservations(const CompletedSteps& steps,
                                  std::span<const uint8_t> new_observations);
  Rows WithoutIdle(const CompletedSteps& steps);

  EnvSpec env_;
  Spec buffer_spec_;  // The buffer's fields.
  // For each field of the buffer, its index among all recordable fields.
  std::vector<size_t> field_indices_;
  // Scratch space that ToRows reuses.
  std::vector<uint8_t> next_observations_;
  std::vector<Column> recordable_columns_;
  std::vector<Column> columns_;
  std::vector<uint8_t> active_rows_;
  std::vector<int64_t> active_streams_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDING_RECORDER_H_
