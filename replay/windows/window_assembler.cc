#include "replay/windows/window_assembler.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "rollpack/batch.h"
#include "rollpack/replay/convert.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr const char* kValid = "valid";

}  // namespace

bool IsSet(const std::byte* value, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, value, SizeOf(dtype));
  const bool has_negative_zero = dtype >= DType::kFloat16;
  return bits << (64 - 8 * SizeOf(dtype)) << (has_negative_zero ? 1 : 0) != 0;
}

absl::StatusOr<std::unique_ptr<WindowAssembler>> WindowAssembler::Create(
    const ReplayOptions& options) {
  auto assembler = std::make_unique<WindowAssembler>();
  if (const auto* steps = std::get_if<NStep>(&options.window)) assembler = NewAssembler(*steps);
  if (const auto* goals = std::get_if<Hindsight>(&options.window)) assembler = NewAssembler(*goals);
  RETURN_IF_ERROR(assembler->SetUp(options));
  return assembler;
}

absl::Status WindowAssembler::SetUp(const ReplayOptions& options) {
  spec_ = options.spec;
  shape_ = WindowShape::Of(options);
  ASSIGN_OR_RETURN(const FieldRoles roles, FieldRoles::Create(spec_, options.roles));
  if (shape_.ends_with_episode) {
    ASSIGN_OR_RETURN(const FieldRoles::EndFlags flags, roles.Ends());
    end_flags_ = guessed_flags_ = flags.all();
    std::erase_if(guessed_flags_, [&](size_t flag) {
      return roles.IsCertain(flag) || spec_[flag].dtype == DType::kBool;
    });
    if (end_flags_.empty()) {
      return FieldError("terminated",
                        "is missing; this window finds an episode's end by terminated, truncated "
                        "or done. If they have other names, give those in roles");
    }
  }

  GatherPlan& plan = gather_plan_;
  ASSIGN_OR_RETURN(std::vector<Field> added, Plan(roles, plan));
  if (!added.empty() && spec_.Find(added[0].name))
    return FieldError(added[0].name, "the window adds a field of this name; rename yours");
  added.insert(added.end(), {{Batch::kIds, {}, DType::kInt64},
                             {Batch::kProbabilities, {}, DType::kFloat64},
                             {Batch::kWeights}});
  // The host computes every stored field that the plan does not fetch.
  std::vector<Field> fields;
  for (size_t i = 0; i < spec_.size(); ++i) {
    Field& field = fields.emplace_back(Field{spec_[i].name, spec_[i].shape, spec_[i].dtype});
    if (shape_.has_time_axis) field.shape.insert(field.shape.begin(), plan.length);
    if (std::ranges::count(plan.fetches, i, &GatherPlan::Fetch::field) == 0)
      plan.computed_fields.push_back(field);
  }
  plan.computed_fields.insert(plan.computed_fields.end(), added.begin(), added.end());
  fields.insert(fields.end(), added.begin(), added.end());
  ASSIGN_OR_RETURN(plan.batch, Spec::CreateExtended(std::move(fields)));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Field>> WindowAssembler::Plan(const FieldRoles& /*roles*/,
                                                         GatherPlan& plan) {
  for (size_t i = 0; i < spec_.size(); ++i) plan.fetches.push_back({i, 0});
  plan.length = shape_.burn_in + shape_.length;
  if (!shape_.ends_with_episode) return std::vector<Field>();
  return std::vector<Field>{{kValid, {plan.length}, DType::kBool}};
}

absl::Status WindowAssembler::CheckFlagValues(const Rows& rows) const {
  for (const size_t flag : guessed_flags_) {
    for (int64_t row = 0; row < rows.count; ++row) {
      std::byte value{};
      if (Convert(rows.columns[flag][row], spec_[flag].dtype, 1, &value, DType::kBool).ok())
        continue;
      return FieldError(spec_[flag].name, "is named like an end flag, but row ", row,
                        " is neither 0 nor 1; say in roles which fields are the end flags");
    }
  }
  return absl::OkStatus();
}

bool WindowAssembler::EndsEpisode(std::span<const Column> columns, int64_t row) const {
  return std::ranges::any_of(
      end_flags_, [&](size_t flag) { return IsSet(columns[flag][row], spec_[flag].dtype); });
}

std::span<const int64_t> WindowAssembler::Assemble(const Drawn& drawn,
                                                   const Block& computed_fields) {
  const std::span<const int64_t> slots = drawn.windows.SlotsOfWindows(drawn.first_slots);
  if (shape_.ends_with_episode) {
    std::ranges::transform(
        slots, computed_fields.values<bool>(kValid).begin(),
        [padding_slot = drawn.store.padding_slot()](int64_t slot) { return slot != padding_slot; });
  }
  return slots;
}

void WindowAssembler::Gather(const Store& store, std::span<const int64_t> slots, size_t field,
                             std::byte* to) {
  const Gatherer::Fetch fetch = {field, to};
  gatherer_.Split(store, slots, {&fetch, 1});
}

const std::byte* WindowAssembler::Gather(const Store& store, std::span<const int64_t> slots,
                                         size_t field) {
  ResizeScratch(gathered_, slots.size() * spec_[field].bytes());
  Gather(store, slots, field, gathered_.data());
  return gathered_.data();
}

}  // namespace rollpack
