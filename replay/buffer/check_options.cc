#include "replay/buffer/check_options.h"

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "replay/buffer/rate_limiter.h"
#include "replay/buffer/table.h"
#include "replay/windows/window_tracker.h"
#include "rollpack/replay/field_roles.h"
#include "rollpack/replay/sampler_traits.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr std::array kRoutes = {"auto", "staged", "mapped", "resident"};
constexpr double kMaxReal = std::numeric_limits<double>::max();

template <typename Number>
absl::Status InRange(const char* name, Number value, Number min, Number max) {
  if (value >= min && value <= max) return absl::OkStatus();
  return Invalid(name, ": got ", value, ", expected a value from ", min, " to ", max);
}

absl::Status CheckLimiter(const ReplayOptions& options, const RateLimit& limit) {
  if (DeliversOnce(options.sampler)) {
    return Invalid("limiter: a Fifo delivers each window once, so it takes no limiter");
  }
  RETURN_IF_ERROR(InRange("samples_per_insert", limit.samples_per_insert, 1e-9, 1e9));
  RETURN_IF_ERROR(InRange("tolerance", limit.tolerance, 0.0, kMaxReal));
  const WindowShape shape = WindowShape::Of(options);
  const int64_t max_windows = options.capacity / (shape.ends_with_episode ? 1 : shape.length);
  RETURN_IF_ERROR(InRange<int64_t>("min_size", limit.min_size, 0, max_windows));
  return RateLimiter(limit).CheckRange(1, 1);
}

// Refuses the parts that cannot work together.
absl::Status CheckCombination(const ReplayOptions& options) {
  const bool is_reservoir = options.eviction == EvictionRule::kReservoir;
  if (is_reservoir && !std::holds_alternative<std::monostate>(options.window))
    return Invalid("eviction: a reservoir keeps scattered rows, so it takes no window");
  if (!DeliversOnce(options.sampler)) return absl::OkStatus();
  if (is_reservoir) return Invalid("eviction: a Fifo evicts nothing, so it cannot be a reservoir");
  if (WindowShape::Of(options).burn_in > 0 || std::holds_alternative<Hindsight>(options.window))
    return Invalid("window: a Fifo drops the rows that burn_in and Hindsight would read again");
  return absl::OkStatus();
}

}  // namespace

const char* NameOf(Route route) { return kRoutes[static_cast<size_t>(route)]; }

absl::StatusOr<Route> ParseRoute(std::string_view name) {
  for (size_t i = 0; i < kRoutes.size(); ++i) {
    if (name == kRoutes[i]) return static_cast<Route>(i);
  }
  return Invalid("route: got ", Quote(name), ", expected auto, staged, mapped or resident");
}

absl::Status CheckBeta(double beta) { return InRange("beta", beta, 0.0, 100.0); }

absl::Status CheckOptions(const ReplayOptions& options) {
  if (options.capacity < 1)
    return Invalid("capacity: got ", options.capacity, ", expected 1 or more");
  if (const auto* prioritized = std::get_if<Prioritized>(&options.sampler)) {
    RETURN_IF_ERROR(InRange("alpha", prioritized->alpha, 0.0, 100.0));
    RETURN_IF_ERROR(CheckBeta(prioritized->beta));
    RETURN_IF_ERROR(InRange("epsilon", prioritized->epsilon, 0.0, 100.0));
    RETURN_IF_ERROR(InRange("final_beta", prioritized->final_beta, 0.0, 100.0));
    RETURN_IF_ERROR(InRange<int64_t>("beta_batches", prioritized->beta_batches, 0, INT64_MAX));
  }
  if (const auto* recent = std::get_if<Recent>(&options.sampler);
      recent != nullptr && recent->rows < 1)
    return Invalid("rows: got ", recent->rows, ", expected 1 or more");
  if (const auto* hindsight = std::get_if<Hindsight>(&options.window)) {
    RETURN_IF_ERROR(InRange<int64_t>("goals", hindsight->goals, 0, 1'000'000));
    RETURN_IF_ERROR(InRange<int64_t>("horizon", hindsight->horizon, 1, INT64_MAX));
  }
  RETURN_IF_ERROR(CheckRoleNames(options.roles));
  RETURN_IF_ERROR(CheckCombination(options));
  const WindowShape shape = WindowShape::Of(options);
  RETURN_IF_ERROR(InRange<int64_t>("window length", shape.length, 1, options.capacity));
  RETURN_IF_ERROR(InRange<int64_t>("burn_in", shape.burn_in, 0, options.capacity));
  if (shape.stride < 1) return Invalid("stride: got ", shape.stride, ", expected 1 or more");
  if (const auto* steps = std::get_if<NStep>(&options.window)) {
    RETURN_IF_ERROR(InRange("gamma", steps->gamma, 0.0, 1.0));
  }
  if (options.limiter) RETURN_IF_ERROR(CheckLimiter(options, *options.limiter));
  RETURN_IF_ERROR(InRange<int64_t>("gather_threads", options.gather_threads, 0, 256));
  return Table::CheckFits(options);
}

}  // namespace rollpack
