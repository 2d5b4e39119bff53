// Your own C++ environment, as an actor:
//   rollpack learner cartpole env.name=target run.steps=5e4 --listen ipc://learner.sock &
//   ./actor --connect ipc://learner.sock

#include <rollpack/actor.h>

#include <array>
#include <cstring>

namespace {

// Walk along a line to a target. Each step costs 1.
class Target final : public rollpack::Environment {
 public:
  rollpack::EnvSpec spec() const override {
    return {.observation = *rollpack::Spec::Create({{.name = "obs", .shape = {2}}}), .actions = 2};
  }

  void Reset(Random& random) override {
    position_ = steps_ = 0;
    target_ = random() % 2 == 0 ? -kDistance : kDistance;
  }

  absl::StatusOr<Outcome> Step(const Action& action, Random& /*random*/) override {
    position_ += action.choice == 0 ? -1 : 1;
    return Outcome{.reward = -1, .terminated = position_ == target_, .truncated = ++steps_ == 30};
  }

  void Observe(std::span<uint8_t> row) const override {
    const std::array<float, 2> obs = {static_cast<float>(position_) / kDistance,
                                      static_cast<float>(target_) / kDistance};
    std::memcpy(row.data(), obs.data(), sizeof(obs));
  }

 private:
  static constexpr int kDistance = 4;
  int position_ = 0;
  int target_ = 0;
  int steps_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  return rollpack::ActorMain(argc, argv, [] { return std::make_unique<Target>(); });
}
