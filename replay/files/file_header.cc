#include "replay/files/file_header.h"

#include <array>
#include <limits>
#include <utility>
#include <variant>
#include <vector>

#include "replay/windows/window_tracker.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr std::array kMagic = {'R', 'L', 'P', 'K', 'B', 'U', 'F', '\n'};

absl::StatusOr<Spec> LoadSpec(ArchiveReader& in) {
  std::vector<Field> fields(in.Integer(0, Spec::kMaxFields));
  for (Field& field : fields) {
    field.name = in.Text(Spec::kMaxNameBytes);
    field.dtype = static_cast<DType>(in.Integer(0, UINT8_MAX));
    field.bits = in.Integer(0, 1) == 1;
    field.stack = in.Integer();
    field.shape.resize(in.Integer(0, Spec::kMaxRank));
    for (int64_t& extent : field.shape) extent = in.Integer();
    field.compress = in.version() >= 2 && in.Integer(0, 1) == 1;
    field.ragged = in.version() >= 2 && in.Integer(0, 1) == 1;
  }
  if (fields.empty()) return Spec();
  return Spec::Create(std::move(fields));
}

// The options that format 1 lacks.
void SaveVersion2Options(const ReplayOptions& options, ArchiveWriter& out) {
  if (const auto* prioritized = std::get_if<Prioritized>(&options.sampler)) {
    out.Real(prioritized->final_beta);
    out.Integer(prioritized->beta_batches);
  }
  if (const auto* recent = std::get_if<Recent>(&options.sampler)) out.Integer(recent->rows);
  if (const auto* sequence = std::get_if<Sequence>(&options.window)) out.Integer(sequence->burn_in);
  if (const auto* hindsight = std::get_if<Hindsight>(&options.window))
    out.Integer(hindsight->goals);
  out.Integer(static_cast<int64_t>(options.eviction));
  out.Integer(options.reserve_frames ? 1 : 0);
  out.Integer(std::ssize(options.roles));
  for (const auto& [role, field] : options.roles) {
    out.Text(role);
    out.Text(field);
  }
}

void LoadVersion2Options(ArchiveReader& in, ReplayOptions& options) {
  if (auto* prioritized = std::get_if<Prioritized>(&options.sampler)) {
    prioritized->final_beta = in.Real(0, std::numeric_limits<double>::max());
    prioritized->beta_batches = in.Integer();
  }
  if (auto* recent = std::get_if<Recent>(&options.sampler)) recent->rows = in.Integer();
  if (auto* sequence = std::get_if<Sequence>(&options.window)) sequence->burn_in = in.Integer();
  if (auto* hindsight = std::get_if<Hindsight>(&options.window)) hindsight->goals = in.Integer();
  options.eviction = static_cast<EvictionRule>(in.Integer(0, 1));
  options.reserve_frames = in.Integer(0, 1) == 1;
  for (int64_t left = in.Integer(0, Spec::kMaxFields); left > 0; --left) {
    const std::string role = in.Text(Spec::kMaxNameBytes);
    options.roles[role] = in.Text(Spec::kMaxNameBytes);
  }
}

}  // namespace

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
  const WindowShape shape = WindowShape::Of(options);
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
    out.Text(field.name);
    out.Integer(static_cast<int64_t>(field.dtype));
    out.Integer(field.bits ? 1 : 0);
    out.Integer(field.stack);
    out.Integer(std::ssize(field.shape));
    for (const int64_t extent : field.shape) out.Integer(extent);
    out.Integer(field.compress ? 1 : 0);
    out.Integer(field.ragged ? 1 : 0);
  }
  SaveVersion2Options(options, out);
  out.Seal();
}

absl::Status DamagedFile() { return absl::DataLossError("the file is damaged or cut short"); }

absl::StatusOr<ReplayOptions> LoadOptions(ArchiveReader& in) {
  std::array<char, kMagic.size()> magic{};
  in.Bytes(magic.data(), magic.size());
  if (magic != kMagic) return absl::DataLossError("it is not a rollpack buffer file");
  if (const int64_t version = in.ReadVersion(); version > kBufferFileVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has format version ", version,
                                                      ", and this release reads up to version ",
                                                      kBufferFileVersion, "; upgrade rollpack"));
  }
  const auto real = [&] { return in.Real(0, std::numeric_limits<double>::max()); };
  ReplayOptions options = {.capacity = in.Integer(), .seed = static_cast<uint64_t>(in.Integer())};

  const int64_t sampler = in.Integer(0, 4);
  if (sampler == 1) options.sampler = Fifo{};
  if (sampler == 2) options.sampler = Prioritized{real(), real(), real()};
  if (sampler == 3) options.sampler = Epochs{};
  if (sampler == 4) options.sampler = Recent{};
  const int64_t window = in.Integer(0, 4);
  const int64_t length = in.Integer();
  const int64_t stride = in.Integer();
  if (window == 1) options.window = Rollout{length};
  if (window == 2) options.window = NStep{length, real()};
  if (window == 3) options.window = Sequence{length, stride};
  if (window == 4) options.window = Hindsight{.horizon = length};
  if (in.Integer(0, 1) == 1) options.limiter = RateLimit{real(), in.Integer(), real()};

  options.fields_follow = in.Integer(0, 1) == 1;
  absl::StatusOr<Spec> spec = LoadSpec(in);
  if (in.version() >= 2) LoadVersion2Options(in, options);
  if (!in.CheckSeal() || !spec.ok()) return DamagedFile();
  options.spec = *std::move(spec);
  return options;
}

}  // namespace rollpack
