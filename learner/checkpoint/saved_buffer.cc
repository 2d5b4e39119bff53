#include "learner/checkpoint/saved_buffer.h"

#include <utility>
#include <vector>

#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<ReplayBuffer>> LoadSavedBuffer(const std::filesystem::path& path,
                                                              const AlgorithmSpec& algorithm,
                                                              const ReplayOptions& wanted) {
  constexpr const char* kRemedy = "move the buffer away to go on with an empty one";
  absl::StatusOr<std::unique_ptr<ReplayBuffer>> buffer =
      ReplayBuffer::Load(path, wanted.device, wanted.route, wanted.gather_threads);
  if (!buffer.ok()) {
    return absl::Status(buffer.status().code(),
                        absl::StrCat(buffer.status().message(), "; ", kRemedy));
  }
  const ReplayOptions saved = (*buffer)->options();
  absl::Status wrong_buffer = Invalid(Quote(path.string()), " is not this run's; ", kRemedy);
  if (saved.spec != wanted.spec || saved.sampler.index() != wanted.sampler.index() ||
      saved.window.index() != wanted.window.index() ||
      saved.limiter.has_value() != wanted.limiter.has_value()) {
    return wrong_buffer;
  }
  if (algorithm.buffer_keys != nullptr) {
    const auto before = algorithm.buffer_keys(saved);
    const auto now = algorithm.buffer_keys(wanted);
    for (size_t i = 0; i < now.size(); ++i) {
      if (before[i].second == now[i].second) continue;
      return Invalid("cannot resume: ", now[i].first, " was ", before[i].second, " for ",
                     Quote(path.string()), " and is now ", now[i].second, "; change it back, or ",
                     kRemedy);
    }
  }
  if (saved.capacity != wanted.capacity || saved.sampler != wanted.sampler ||
      saved.window != wanted.window) {
    return wrong_buffer;
  }
  // The limiter's tolerance is derived from keys that may change on resume.
  RETURN_IF_ERROR((*buffer)->SetLimiter(wanted.limiter));
  return buffer;
}

}  // namespace rollpack
