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

constexpr const char* kDiscount = "discount";
constexpr const char* kValid = "valid";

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

  Recipe& recipe = assembler.recipe_;
  std::vector<Field> fields;
  const bool is_nstep = std::holds_alternative<NStep>(window);
  for (const Field& field : spec.fields()) {
    if (!is_nstep) recipe.fetches.push_back({fields.size(), 0});
    fields.push_back({field.name, field.shape, field.dtype});
    if (std::holds_alternative<Rollout>(window) || std::holds_alternative<Sequence>(window)) {
      fields.back().shape.insert(fields.back().shape.begin(), shape.length);
      recipe.length = shape.length;
    }
  }
  if (is_nstep) {
    ASSIGN_OR_RETURN(fields.emplace_back(), assembler.SetUpNStep());
    recipe.notes.push_back(fields[assembler.reward_]);
  } else if (std::holds_alternative<Sequence>(window)) {
    fields.push_back({kValid, {shape.length}, DType::kBool});
  }
  if (fields.size() > spec.size() && spec.Find(fields.back().name)) {
    return FieldError(fields.back().name, "the window adds a field of this name; rename yours");
  }
  fields.insert(fields.end(), {{Batch::kIds, {}, DType::kInt64},
                               {Batch::kProbabilities, {}, DType::kFloat64},
                               {Batch::kWeights}});
  recipe.notes.insert(recipe.notes.end(), fields.begin() + std::ssize(spec.fields()), fields.end());
  ASSIGN_OR_RETURN(recipe.batch, Spec::Create(std::move(fields)));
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
  recipe_.lists = 2;  // Each window's first row, and its last.
  for (size_t i = 0; i < spec_.size(); ++i) {
    const std::string& name = spec_[i].name;
    const bool from_last = name.starts_with(fields::kNextPrefix) || name == fields::kTerminated ||
                           name == fields::kTruncated;
    if (i != reward_) recipe_.fetches.push_back({i, from_last ? 1 : 0});
  }
  // It has the reward's rank, so that reward + discount * value broadcasts as meant.
  return Field{kDiscount, std::vector<int64_t>(reward.shape.size(), 1), reward.dtype};
}

bool Assembler::EndsEpisode(std::span<const Column> columns, int64_t row) const {
  return std::ranges::any_of(
      end_flags_, [&](size_t flag) { return IsSet(columns[flag][row], spec_[flag].dtype); });
}

std::span<const int64_t> Assembler::Assemble(const Store& store, std::span<const int64_t> slots,
                                             const Block& notes) {
  if (std::holds_alternative<NStep>(window_)) {
    AssembleNStep(store, slots, notes);
    return lists_;
  }
  if (std::holds_alternative<Sequence>(window_)) {
    std::ranges::transform(slots, notes.values<bool>(kValid).begin(),
                           [padding = store.padding()](int64_t slot) { return slot != padding; });
  }
  return slots;
}

void Assembler::AssembleNStep(const Store& store, std::span<const int64_t> slots,
                              const Block& notes) {
  const int64_t n = std::get<NStep>(window_).n;
  const int64_t windows = notes.rows();
  steps_.resize(windows);
  lists_.resize(2 * windows);
  for (int64_t i = 0; i < windows; ++i) {
    steps_[i] = n - std::ranges::count(slots.subspan(i * n, n), store.padding());
    lists_[i] = slots[i * n];
    lists_[windows + i] = slots[i * n + steps_[i] - 1];
  }
  const auto gather = [&](std::span<const int64_t> from, size_t field, std::vector<std::byte>& to) {
    to.resize(from.size() * spec_[field].bytes());
    const Gatherer::Fetch fetch = {field, to.data()};
    gatherer_.Split(store, from, {&fetch, 1});
  };
  gather(slots, reward_, rewards_);
  if (terminated_) gather(std::span(lists_).subspan(windows), *terminated_, terminations_);
  if (spec_[reward_].dtype == DType::kFloat32) {
    SumRewards<float>(notes);
  } else {
    SumRewards<double>(notes);
  }
}

template <typename Real>
void Assembler::SumRewards(const Block& notes) const {
  const auto [n, gamma] = std::get<NStep>(window_);
  const int64_t width = spec_[reward_].elements();
  const auto* const rewards = reinterpret_cast<const Real*>(rewards_.data());
  const std::span<Real> sums = notes.values<Real>(fields::kReward);
  const std::span<Real> discounts = notes.values<Real>(kDiscount);
  for (int64_t i = 0; i < notes.rows(); ++i) {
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
      if (IsSet(&terminations_[i * SizeOf(dtype)], dtype)) discount = 0;
    }
    discounts[i] = static_cast<Real>(discount);
  }
}

}  // namespace rollpack
