// Assembles transitions whose goals are relabeled in hindsight. A window is the rest of a row's
// episode, and only its first row is delivered.

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "replay/windows/window_assembler.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class HindsightWindows final : public WindowAssembler {
 public:
  explicit HindsightWindows(const Hindsight& window) : goals_(window.goals) {}

  std::span<const int64_t> Assemble(const Drawn& drawn, const Block& computed_fields) override {
    const std::span<bool> relabeled = computed_fields.values<bool>(kRelabeled);
    future_slots_.assign(drawn.first_slots.begin(), drawn.first_slots.end());
    for (size_t i = 0; i < relabeled.size(); ++i) {
      relabeled[i] = drawn.random.Below(goals_ + 1) > 0;
      if (!relabeled[i]) continue;
      window_.clear();
      drawn.windows.ForEachSlot(drawn.first_slots.subspan(i, 1),
                                [&](int64_t slot) { window_.push_back(slot); });
      future_slots_[i] = window_[drawn.random.Below(std::ssize(window_))];
    }

    // Copies a stored field into the batch, and calls `change(row, value)` for each relabeled row.
    const auto relabel = [&](size_t field, auto change) {
      std::byte* const to = computed_fields.data(*computed_fields.spec().Find(spec()[field].name));
      const int64_t bytes = spec()[field].bytes();
      Gather(drawn.store, drawn.first_slots, field, to);
      for (size_t i = 0; i < relabeled.size(); ++i) {
        if (relabeled[i]) change(i, std::span(to + i * bytes, bytes));
      }
    };
    const std::byte* const achieved = Gather(drawn.store, future_slots_, fields_.next_achieved);
    for (const size_t goal : fields_.desired) {
      relabel(goal, [&](size_t row, std::span<std::byte> value) {
        std::memcpy(value.data(), achieved + row * value.size(), value.size());
      });
    }
    // A float of any width whose bits are all set is a NaN.
    for (const size_t reward : rewards_) {
      relabel(reward, [](size_t /*row*/, std::span<std::byte> value) {
        std::ranges::fill(value, std::byte{0xff});
      });
    }
    return drawn.first_slots;
  }

 private:
  static constexpr const char* kRelabeled = "relabeled";

  absl::StatusOr<std::vector<Field>> Plan(const FieldRoles& roles, GatherPlan& plan) override {
    ASSIGN_OR_RETURN(rewards_, roles.Rewards("Hindsight"));
    ASSIGN_OR_RETURN(fields_, roles.FindGoals());
    for (size_t i = 0; i < spec().size(); ++i) {
      if (std::ranges::count(rewards_, i) + std::ranges::count(fields_.desired, i) == 0)
        plan.fetches.push_back({i, 0});
    }
    return std::vector<Field>{{kRelabeled, {}, DType::kBool}};
  }

  const int64_t goals_;
  std::vector<size_t> rewards_;
  FieldRoles::Goals fields_ = {};

  // Scratch.
  std::vector<int64_t> future_slots_;
  std::vector<int64_t> window_;
};

}  // namespace

std::unique_ptr<WindowAssembler> NewAssembler(const Hindsight& window) {
  return std::make_unique<HindsightWindows>(window);
}

}  // namespace rollpack
