#include "actors/envs/corridor.h"

#include <algorithm>
#include <cstring>

#include "rollpack/schema/status.h"

namespace rollpack {

EnvSpec Corridor::spec() const {
  return {*Spec::Create({{fields::kObs, {length_}, DType::kUint8},
                         {fields::kValueObs, {length_ + 1}},
                         {fields::kActionMask, {2}, DType::kBool}}),
          2};
}

void Corridor::Reset(Random& /*random*/) { cell_ = steps_ = 0; }

absl::StatusOr<Environment::Outcome> Corridor::Step(const Action& taken, Random& /*random*/) {
  const int64_t action = taken.choice;
  if (action != 1 && (action != 0 || cell_ == 0)) {
    return Invalid("corridor: action ", action, " is illegal in cell ", cell_);
  }
  cell_ += action == 1 ? 1 : -1;
  return Outcome{
      .reward = -1, .terminated = cell_ == length_ - 1, .truncated = ++steps_ >= time_limit()};
}

void Corridor::Observe(std::span<uint8_t> row) const {
  const auto set_value_obs = [&](int64_t index, float value) {
    std::memcpy(&row[length_ + index * sizeof(float)], &value, sizeof(value));
  };
  std::ranges::fill(row, 0);
  row[cell_] = 1;
  set_value_obs(cell_, 1);
  set_value_obs(length_, static_cast<float>(steps_) / static_cast<float>(time_limit()));
  const std::span<uint8_t> mask = row.last(2);
  mask[0] = cell_ > 0 ? 1 : 0;
  mask[1] = 1;
}

}  // namespace rollpack
