#include "replay/assembler.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "replay/window.h"
#include "rollpack/batch.h"
#include "rollpack/env_spec.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// Whether one value of any type is other than zero.
bool IsSet(const std::byte* value, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, value, SizeOf(dtype));
  const bool has_negative_zero = dtype >= DType::kFloat16;
  return bits << (64 - 8 * SizeOf(dtype)) << (has_negative_zero ? 1 : 0) != 0;
}

}  // namespace

absl::StatusOr<Assembler> Assembler::Create(const Spec& spec, const WindowOptions& window) {
  Assembler assembler;
  assembler.spec_ = spec;
  assembler.window_ = window;
  const WindowShape shape = WindowShape::Of(window);
  if (shape.ends_with_episode) RETURN_IF_ERROR(assembler.FindEndFlags());

  std::vector<Field> fields;
  for (const Field& field : spec.fields()) {
    fields.push_back({field.name, field.shape, field.dtype});
    if (std::holds_alternative<Rollout>(window) || std::holds_alternative<Sequence>(window)) {
      fields.back().shape.insert(fields.back().shape.begin(), shape.length);
    }
  }
  if (std::holds_alternative<NStep>(window)) {
    ASSIGN_OR_RETURN(fields.emplace_back(), assembler.SetUpNStep());
  } else if (std::holds_alternative<Sequence>(window)) {
    fields.push_back({"valid", {shape.length}, DType::kBool});
  }
  if (fields.size() > spec.size() && spec.Find(fields.back().name)) {
    return FieldError(fields.back().name, "the window adds a field of this name; rename yours");
  }
  fields.insert(fields.end(), {{Batch::kIds, {}, DType::kInt64},
                               {Batch::kProbabilities, {}, DType::kFloat64},
                               {Batch::kWeights}});
  ASSIGN_OR_RETURN(assembler.batch_spec_, Spec::Create(std::move(fields)));
  return assembler;
}

absl::Status Assembler::FindEndFlags() {
  terminated_ = spec_.Find(fields::kTerminated);
  for (const char* other_name : {"done", "dones", "terminal"}) {
    if (terminated_ || !spec_.Find(other_name)) continue;
    return FieldError(fields::kTerminated, "is missing; this window does not read ", other_name,
                      ", so rename that to terminated");
  }
  for (const std::optional<size_t> flag : {terminated_, spec_.Find(fields::kTruncated)}) {
    if (!flag) continue;
    if (spec_[*flag].elements() != 1) {
      return FieldError(spec_[*flag].name, "got ", spec_[*flag].TypeString(),
                        ", expected one value a row");
    }
    end_flags_.push_back(*flag);
  }
  if (!end_flags_.empty()) return absl::OkStatus();
  return FieldError(fields::kTerminated,
                    "is missing; this window finds an episode's end by terminated or truncated");
}

// Returns the field that it adds.
absl::StatusOr<Field> Assembler::SetUpNStep() {
  const std::optional<size_t> found = spec_.Find(fields::kReward);
  if (!found) return FieldError(fields::kReward, "is missing; NStep sums it");
  reward_ = *found;
  const Field& reward = spec_[reward_];
  if (reward.dtype != DType::kFloat32 && reward.dtype != DType::kFloat64) {
    return FieldError(reward.name, "got ", reward.TypeString(), "; NStep sums float32 or float64");
  }
  for (const Field& field : spec_.fields()) {
    from_last_.push_back(field.name.starts_with(fields::kNextPrefix) ||
                         field.name == fields::kTerminated || field.name == fields::kTruncated);
  }
  // It has the reward's rank, so that reward + discount * value broadcasts as meant.
  return Field{"discount", std::vector<int64_t>(reward.shape.size(), 1), reward.dtype};
}

bool Assembler::EndsEpisode(std::span<const Column> columns, int64_t row) const {
  return std::ranges::any_of(
      end_flags_, [&](size_t flag) { return IsSet(columns[flag][row], spec_[flag].dtype); });
}

void Assembler::Fill(Store& store, std::span<const int64_t> slots, int64_t padding,
                     const Block& to) {
  if (std::holds_alternative<NStep>(window_)) {
    FillNStep(store, slots, padding, to);
    return;
  }
  fetches_.clear();
  for (size_t i = 0; i < spec_.size(); ++i) fetches_.push_back({i, to.data(i)});
  store.Gather(slots, fetches_);
  if (std::holds_alternative<Sequence>(window_)) {
    std::ranges::transform(slots, to.data(spec_.size()),
                           [&](int64_t slot) { return static_cast<std::byte>(slot != padding); });
  }
}

void Assembler::FillNStep(Store& store, std::span<const int64_t> slots, int64_t padding,
                          const Block& to) {
  const int64_t n = std::get<NStep>(window_).n;
  steps_.resize(to.rows());
  picked_.resize(to.rows());
  for (int64_t i = 0; i < to.rows(); ++i) {
    steps_[i] = n - std::ranges::count(slots.subspan(i * n, n), padding);
  }
  for (const bool last : {false, true}) {
    for (int64_t i = 0; i < to.rows(); ++i) picked_[i] = slots[i * n + (last ? steps_[i] - 1 : 0)];
    fetches_.clear();
    for (size_t i = 0; i < spec_.size(); ++i) {
      if (from_last_[i] == last && i != reward_) fetches_.push_back({i, to.data(i)});
    }
    store.Gather(picked_, fetches_);
  }
  rewards_.resize(slots.size() * spec_[reward_].bytes());
  fetches_ = {{reward_, rewards_.data()}};
  store.Gather(slots, fetches_);
  if (spec_[reward_].dtype == DType::kFloat32) {
    SumRewards<float>(to);
  } else {
    SumRewards<double>(to);
  }
}

template <typename Real>
void Assembler::SumRewards(const Block& to) const {
  const auto [n, gamma] = std::get<NStep>(window_);
  const int64_t width = spec_[reward_].elements();
  const auto* const rewards = reinterpret_cast<const Real*>(rewards_.data());
  auto* const sums = reinterpret_cast<Real*>(to.data(reward_));
  auto* const discounts = reinterpret_cast<Real*>(to.data(spec_.size()));
  for (int64_t i = 0; i < to.rows(); ++i) {
    double discount = 1;
    for (int64_t element = 0; element < width; ++element) {
      double sum = 0;
      discount = 1;
      for (int64_t t = 0; t < steps_[i]; ++t, discount *= gamma) {
        sum += discount * rewards[(i * n + t) * width + element];
      }
      sums[i * width + element] = static_cast<Real>(sum);
    }
    if (terminated_) {
      const DType dtype = spec_[*terminated_].dtype;
      if (IsSet(to.data(*terminated_) + i * SizeOf(dtype), dtype)) discount = 0;
    }
    discounts[i] = static_cast<Real>(discount);
  }
}

}  // namespace rollpack
