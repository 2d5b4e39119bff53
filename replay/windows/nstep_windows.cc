// Assembles n-step transitions.

#include <algorithm>
#include <memory>
#include <vector>

#include "replay/windows/window_assembler.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class NStepWindows final : public WindowAssembler {
 public:
  explicit NStepWindows(const NStep& window) : window_(window) {}

  std::span<const int64_t> Assemble(const Drawn& drawn, const Block& computed_fields) override {
    const std::span<const int64_t> slots = drawn.windows.SlotsOfWindows(drawn.first_slots);
    const int64_t n = window_.n;
    const int64_t windows = computed_fields.rows();
    steps_.resize(windows);
    lists_.resize(2 * windows);
    for (int64_t i = 0; i < windows; ++i) {
      steps_[i] = n - std::ranges::count(slots.subspan(i * n, n), drawn.store.padding_slot());
      lists_[i] = slots[i * n];
      lists_[windows + i] = slots[i * n + steps_[i] - 1];
    }
    FindTerminations(drawn.store, std::span(lists_).subspan(windows));
    for (const size_t reward : rewards_) {
      const std::byte* const values = Gather(drawn.store, slots, reward);
      if (spec()[reward].dtype == DType::kFloat32) {
        SumRewards<float>(spec()[reward], values, computed_fields);
      } else {
        SumRewards<double>(spec()[reward], values, computed_fields);
      }
    }
    return lists_;
  }

 private:
  static constexpr const char* kDiscount = "discount";

  absl::StatusOr<std::vector<Field>> Plan(const FieldRoles& roles, GatherPlan& plan) override {
    ASSIGN_OR_RETURN(rewards_, roles.Rewards("NStep"));
    ASSIGN_OR_RETURN(const FieldRoles::EndFlags flags, roles.Ends());
    terminating_ = flags.terminated.empty() ? flags.done : flags.terminated;
    // As in Stable-Baselines3, `timeouts` overrules any other flag.
    for (const size_t flag : flags.truncated) {
      if (flags.terminated.empty() || spec()[flag].name.starts_with("timeout"))
        overruling_.push_back(flag);
    }
    plan.lists = 2;  // Each window's first row, and its last.
    for (size_t i = 0; i < spec().size(); ++i) {
      if (std::ranges::count(rewards_, i) == 0)
        plan.fetches.push_back({i, roles.IsOutcome(i) ? 1 : 0});
    }
    // The discount has the reward's rank, so that reward + discount * value broadcasts correctly.
    const Field& reward = spec()[rewards_[0]];
    return std::vector<Field>{
        {kDiscount, std::vector<int64_t>(reward.shape.size(), 1), reward.dtype}};
  }

  void FindTerminations(const Store& store, std::span<const int64_t> last_slots) {
    is_terminated_.assign(last_slots.size(), 0);
    const auto mark = [&](size_t flag, uint8_t value) {
      const std::byte* const values = Gather(store, last_slots, flag);
      const DType dtype = spec()[flag].dtype;
      for (size_t i = 0; i < last_slots.size(); ++i) {
        if (IsSet(values + i * SizeOf(dtype), dtype)) is_terminated_[i] = value;
      }
    };
    for (const size_t flag : terminating_) mark(flag, 1);
    for (const size_t flag : overruling_) mark(flag, 0);
  }

  template <typename Real>
  void SumRewards(const Field& reward, const std::byte* values,
                  const Block& computed_fields) const {
    const auto [n, gamma] = window_;
    const int64_t width = reward.elements();
    const auto* const rewards = reinterpret_cast<const Real*>(values);
    const std::span<Real> sums = computed_fields.values<Real>(reward.name);
    const std::span<Real> discounts = computed_fields.values<Real>(kDiscount);
    for (int64_t i = 0; i < computed_fields.rows(); ++i) {
      double discount = 1;
      for (int64_t element = 0; element < width; ++element) {
        double sum = 0;
        discount = 1;
        for (int64_t t = 0; t < steps_[i]; ++t, discount *= gamma) {
          sum += discount * rewards[(i * n + t) * width + element];
        }
        sums[i * width + element] = static_cast<Real>(sum);
      }
      discounts[i] = is_terminated_[i] != 0 ? 0 : static_cast<Real>(discount);
    }
  }

  const NStep window_;
  std::vector<size_t> rewards_;
  // An episode has terminated where a flag of the first list is set, and none of the second.
  std::vector<size_t> terminating_;
  std::vector<size_t> overruling_;

  // Scratch.
  std::vector<int64_t> lists_;
  std::vector<int64_t> steps_;
  std::vector<uint8_t> is_terminated_;
};

}  // namespace

std::unique_ptr<WindowAssembler> NewAssembler(const NStep& window) {
  return std::make_unique<NStepWindows>(window);
}

}  // namespace rollpack
