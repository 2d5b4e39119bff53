#include "replay/options.h"

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "replay/rate_limiter.h"
#include "replay/store.h"
#include "replay/window.h"
#include "schema/status.h"

namespace rollpack {
namespace {

constexpr std::array kMagic = {'R', 'L', 'P', 'K', 'B', 'U', 'F', '\n'};
constexpr std::array kRoutes = {"auto", "staged", "mapped", "resident"};
constexpr double kLargest = std::numeric_limits<double>::max();

template <typename Number>
absl::Status InRange(const char* name, Number value, Number least, Number most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return Invalid(name, ": got ", value, ", expected a value from ", least, " to ", most);
}

absl::Status CheckLimiter(const ReplayOptions& options, const RateLimit& limit) {
  if (std::holds_alternative<Fifo>(options.sampler)) {
    return Invalid("limiter: a Fifo delivers each window once, so it takes no limiter");
  }
  RETURN_IF_ERROR(InRange("samples_per_insert", limit.samples_per_insert, 1e-9, 1e9));
  RETURN_IF_ERROR(InRange("tolerance", limit.tolerance, 0.0, kLargest));
  const WindowShape shape = WindowShape::Of(options.window);
  const int64_t most_windows = options.capacity / (shape.ends_with_episode ? 1 : shape.length);
  RETURN_IF_ERROR(InRange<int64_t>("min_size", limit.min_size, 0, most_windows));
  return RateLimiter(limit).CheckRange(1, 1);
}

absl::StatusOr<Spec> LoadSpec(ArchiveReader& in) {
  std::vector<Field> fields(in.Integer(0, Spec::kMaxFields));
  for (Field& field : fields) {
    field.name.resize(in.Integer(0, Spec::kMaxNameBytes));
    in.Bytes(field.name.data(), std::ssize(field.name));
    field.dtype = static_cast<DType>(in.Integer(0, UINT8_MAX));
    field.bits = in.Integer(0, 1) == 1;
    field.stack = in.Integer();
    field.shape.resize(in.Integer(0, Spec::kMaxRank));
    for (int64_t& extent : field.shape) extent = in.Integer();
  }
  if (fields.empty()) return Spec();
  return Spec::Create(std::move(fields));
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
  }
  const WindowShape shape = WindowShape::Of(options.window);
  RETURN_IF_ERROR(InRange<int64_t>("window length", shape.length, 1, options.capacity));
  if (shape.stride < 1) return Invalid("stride: got ", shape.stride, ", expected 1 or more");
  if (const auto* steps = std::get_if<NStep>(&options.window)) {
    RETURN_IF_ERROR(InRange("gamma", steps->gamma, 0.0, 1.0));
  }
  if (options.limiter) RETURN_IF_ERROR(CheckLimiter(options, *options.limiter));
  RETURN_IF_ERROR(InRange<int64_t>("gather_threads", options.gather_threads, 0, 256));
  return Store::CheckFits(options);
}

void SaveOptions(const ReplayOptions& options, ArchiveWriter& out) {
  out.Bytes(kMagic.data(), kMagic.size());
  out.Integer(kBufferFileVersion);
  out.Integer(options.capacity);
  out.Integer(static_cast<int64_t>(options.seed));

  out.Integer(static_cast<int64_t>(options.sampler.index()));
  if (const auto* prioritized = std::get_if<Prioritized>(&options.sampler)) {
    for (const double value : {prioritized->alpha, prioritized->beta, prioritized->epsilon}) {
      out.Real(value);
    }
  }
  const WindowShape shape = WindowShape::Of(options.window);
  out.Integer(static_cast<int64_t>(options.window.index()));
  out.Integer(shape.length);
  out.Integer(shape.stride);
  if (const auto* steps = std::get_if<NStep>(&options.window)) out.Real(steps->gamma);
  out.Integer(options.limiter ? 1 : 0);
  if (options.limiter) {
    out.Real(options.limiter->samples_per_insert);
    out.Integer(options.limiter->min_size);
    out.Real(options.limiter->tolerance);
  }

  out.Integer(options.fields_follow ? 1 : 0);
  out.Integer(std::ssize(options.spec.fields()));
  for (const Field& field : options.spec.fields()) {
    out.Integer(std::ssize(field.name));
    out.Bytes(field.name.data(), std::ssize(field.name));
    out.Integer(static_cast<int64_t>(field.dtype));
    out.Integer(field.bits ? 1 : 0);
    out.Integer(field.stack);
    out.Integer(std::ssize(field.shape));
    for (const int64_t extent : field.shape) out.Integer(extent);
  }
  out.Seal();
}

absl::Status DamagedFile() { return absl::DataLossError("the file is damaged or cut short"); }

absl::StatusOr<ReplayOptions> LoadOptions(ArchiveReader& in) {
  std::array<char, kMagic.size()> magic{};
  in.Bytes(magic.data(), magic.size());
  if (magic != kMagic) return absl::DataLossError("it is not a rollpack buffer file");
  if (const int64_t version = in.Integer(1); version > kBufferFileVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has format version ", version,
                                                      ", and this release reads up to version ",
                                                      kBufferFileVersion, "; upgrade rollpack"));
  }
  const auto real = [&] { return in.Real(0, kLargest); };
  ReplayOptions options = {.capacity = in.Integer(), .seed = static_cast<uint64_t>(in.Integer())};

  const int64_t sampler = in.Integer(0, 2);
  if (sampler == 1) options.sampler = Fifo{};
  if (sampler == 2) options.sampler = Prioritized{real(), real(), real()};
  const int64_t window = in.Integer(0, 3);
  const int64_t length = in.Integer();
  const int64_t stride = in.Integer();
  if (window == 1) options.window = Rollout{length};
  if (window == 2) options.window = NStep{length, real()};
  if (window == 3) options.window = Sequence{length, stride};
  if (in.Integer(0, 1) == 1) options.limiter = RateLimit{real(), in.Integer(), real()};

  options.fields_follow = in.Integer(0, 1) == 1;
  absl::StatusOr<Spec> spec = LoadSpec(in);
  if (!in.CheckSeal() || !spec.ok()) return DamagedFile();
  options.spec = *std::move(spec);
  return options;
}

}  // namespace rollpack
