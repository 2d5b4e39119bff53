// The replay buffer of a run that resumes.
#ifndef ROLLPACK_LEARNER_SAVED_BUFFER_H_
#define ROLLPACK_LEARNER_SAVED_BUFFER_H_

#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"

namespace rollpack {

// Fails, naming the key, if the buffer was made with other settings than `wanted`.
absl::StatusOr<std::unique_ptr<ReplayBuffer>> LoadSavedBuffer(const std::filesystem::path& path,
                                                              const ReplayOptions& wanted);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_SAVED_BUFFER_H_
