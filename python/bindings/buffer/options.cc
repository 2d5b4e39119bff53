#include "python/bindings/buffer/options.h"

#include <optional>
#include <string>

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "rollpack/schema/status.h"

namespace rollpack::python {
namespace {

template <typename T>
T Attribute(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

bool IsA(nb::handle object, const char* kind) {
  return nb::isinstance(object, nb::module_::import_("rollpack._options").attr(kind));
}

SamplerOptions SamplerFrom(nb::handle sampler) {
  if (sampler.is_none() || IsA(sampler, "Uniform")) return Uniform{};
  if (IsA(sampler, "Fifo")) return Fifo{};
  if (IsA(sampler, "Prioritized")) {
    return Prioritized{Attribute<double>(sampler, "alpha"), Attribute<double>(sampler, "beta"),
                       Attribute<double>(sampler, "epsilon"),
                       Attribute<double>(sampler, "final_beta"),
                       Attribute<int64_t>(sampler, "beta_batches")};
  }
  if (IsA(sampler, "Epochs")) return Epochs{};
  if (IsA(sampler, "Recent")) return Recent{Attribute<int64_t>(sampler, "rows")};
  throw nb::type_error(
      "sampler: expected rollpack.Uniform(), Prioritized(), Epochs(), Recent(rows) or Fifo()");
}

WindowOptions WindowFrom(nb::handle window) {
  if (window.is_none()) return {};
  if (IsA(window, "Rollout")) return Rollout{Attribute<int64_t>(window, "length")};
  if (IsA(window, "NStep")) {
    return NStep{Attribute<int64_t>(window, "n"), Attribute<double>(window, "gamma")};
  }
  if (IsA(window, "Sequence")) {
    return Sequence{Attribute<int64_t>(window, "length"), Attribute<int64_t>(window, "stride"),
                    Attribute<int64_t>(window, "burn_in")};
  }
  if (IsA(window, "Hindsight"))
    return Hindsight{Attribute<int64_t>(window, "goals"), Attribute<int64_t>(window, "horizon")};
  throw nb::type_error(
      "window: expected rollpack.NStep(n), Sequence(length), Rollout(length) or Hindsight(reward)");
}

std::optional<RateLimit> LimiterFrom(nb::handle limiter) {
  if (limiter.is_none()) return std::nullopt;
  if (!IsA(limiter, "RateLimit")) throw nb::type_error("limiter: expected a rollpack.RateLimit");
  return RateLimit{Attribute<double>(limiter, "samples_per_insert"),
                   Attribute<int64_t>(limiter, "min_size"),
                   Attribute<double>(limiter, "tolerance")};
}

absl::StatusOr<EvictionRule> ParseEviction(const std::string& name) {
  if (name == "oldest") return EvictionRule::kOldest;
  if (name == "reservoir") return EvictionRule::kReservoir;
  return Invalid("eviction: got ", Quote(name), ", expected oldest or reservoir");
}

}  // namespace

ReplayOptions OptionsFrom(const nb::kwargs& arguments) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(arguments[name]); };
  return {.capacity = nb::cast<int64_t>(arguments["capacity"]),
          .spec = SpecFrom(nb::cast<nb::dict>(arguments["fields"])),
          .fields_follow = true,
          .sampler = SamplerFrom(arguments["sampler"]),
          .window = WindowFrom(arguments["window"]),
          .limiter = LimiterFrom(arguments["limiter"]),
          .device = Check(Device::Open(text("device"))),
          .seed = nb::cast<uint64_t>(arguments["seed"]),
          .route = Check(ParseRoute(text("route"))),
          .gather_threads = nb::cast<int64_t>(arguments["gather_threads"]),
          .eviction = Check(ParseEviction(text("eviction"))),
          .roles = nb::cast<Roles>(arguments["roles"]),
          .path = PathFrom(nb::cast<nb::bytes>(arguments["path"])),
          .reserve_frames = nb::cast<bool>(arguments["reserve_frames"])};
}

}  // namespace rollpack::python
