// Loads the replay buffer of a resumed run.
#ifndef ROLLPACK_LEARNER_CHECKPOINT_SAVED_BUFFER_H_
#define ROLLPACK_LEARNER_CHECKPOINT_SAVED_BUFFER_H_

#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/learner/algorithm_spec.h"
#include "rollpack/replay_buffer.h"

namespace rollpack {

// Fails, naming the key, if the buffer was made with other settings than `wanted`.
absl::StatusOr<std::unique_ptr<ReplayBuffer>> LoadSavedBuffer(const std::filesystem::path& path,
                                                              const AlgorithmSpec& algorithm,
                                                              const ReplayOptions& wanted);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_SAVED_BUFFER_H_
