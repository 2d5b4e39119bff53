#include "learner/saved_buffer.h"

#include <utility>
#include <vector>

#include "schema/status.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<ReplayBuffer>> LoadSavedBuffer(const std::filesystem::path& path,
                                                              const ReplayOptions& wanted) {
  constexpr const char* kWayOut = "move the buffer away to go on with an empty one";
  absl::StatusOr<std::unique_ptr<ReplayBuffer>> buffer =
      ReplayBuffer::Load(path, wanted.device, wanted.route, wanted.gather_threads);
  if (!buffer.ok()) {
    return absl::Status(buffer.status().code(),
                        absl::StrCat(buffer.status().message(), "; ", kWayOut));
  }
  const ReplayOptions saved = (*buffer)->options();
  if (saved.spec != wanted.spec || saved.sampler.index() != wanted.sampler.index() ||
      saved.window.index() != wanted.window.index() || !saved.limiter) {
    return Invalid(Quote(path.string()), " is not this run's; ", kWayOut);
  }
  const auto settings = [](const ReplayOptions& options) {
    const auto& [alpha, beta, epsilon] = std::get<Prioritized>(options.sampler);
    const auto& [n, gamma] = std::get<NStep>(options.window);
    return std::vector<std::pair<const char*, double>>{
        {"dqn.capacity", options.capacity},
        {"dqn.min_size", options.limiter->min_size},
        {"dqn.samples_per_insert", options.limiter->samples_per_insert},
        {"dqn.n_step", n},
        {"dqn.alpha", alpha},
        {"dqn.beta", beta},
        {"learner.gamma", gamma}};
  };
  const auto before = settings(saved);
  const auto now = settings(wanted);
  for (size_t i = 0; i < now.size(); ++i) {
    if (before[i].second == now[i].second) continue;
    return Invalid("cannot resume: ", now[i].first, " was ", before[i].second, " for ",
                   Quote(path.string()), " and is now ", now[i].second, "; change it back, or ",
                   kWayOut);
  }
  RETURN_IF_ERROR((*buffer)->SetLimiter(wanted.limiter));  // Its tolerance follows other keys.
  return buffer;
}

}  // namespace rollpack
