// Times RLtools' own PPO loop on CartPole. Not part of the build: rltools_setups.py compiles it
// against the headers in the rltools wheel, with each field of training.py's Training as a macro
// (PEER_ENVS and so on), because RLtools takes its settings at compile time.
//
//   rltools_peer SECONDS
//
// Prints the steps trained per second and the final return as JSON.
//
// RLtools' PPO has only Gaussian policies, so the sign of the one action chooses the push. It does
// not clip the gradient's norm, and it standardizes advantages within each update.
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numbers>
#include <numeric>

// RLtools' templates see only the operations declared before them, so this order matters.
// clang-format off
#include <rl_tools/operations/cpu_mux.h>
#include <rl_tools/nn/optimizers/adam/instance/operations_generic.h>
#include <rl_tools/nn/operations_cpu_mux.h>
#include <rl_tools/rl/environments/operations_generic.h>
// clang-format on

namespace {

using Device = rl_tools::devices::DEVICE_FACTORY<>;
using Random = Device::SPEC::RANDOM::ENGINE<>;
using Types = rl_tools::numeric_types::Policy<float>;
using Index = Device::index_t;

// CartPole-v1. RLtools chooses the names of the members, and of the functions further down.
struct CartPole : rl_tools::rl::environments::Environment<float, Index> {
  using T = float;
  using TI = Index;
  struct Parameters {};
  struct State {
    float position, velocity, angle, angular_velocity;
    Index steps;
  };
  struct Observation {
    static constexpr Index DIM = 4;
  };
  using ObservationPrivileged = Observation;
  static constexpr Index ACTION_DIM = 1;
  static constexpr Index EPISODE_STEP_LIMIT = 500;
};

constexpr float kStepSeconds = 0.02f;

CartPole::State Advance(const CartPole::State& state, bool pushes_right) {
  constexpr float kGravity = 9.8f, kTotalMass = 1.1f, kPoleMass = 0.1f, kHalfLength = 0.5f;
  constexpr float kForce = 10;
  const float sine = std::sin(state.angle), cosine = std::cos(state.angle);
  const float swing =
      kPoleMass * kHalfLength * state.angular_velocity * state.angular_velocity * sine;
  const float push = ((pushes_right ? kForce : -kForce) + swing) / kTotalMass;
  const float inertia = kHalfLength * (4.0f / 3 - kPoleMass * cosine * cosine / kTotalMass);
  const float angular_acceleration = (kGravity * sine - cosine * push) / inertia;
  const float acceleration =
      push - kPoleMass * kHalfLength * angular_acceleration * cosine / kTotalMass;
  return {.position = state.position + kStepSeconds * state.velocity,
          .velocity = state.velocity + kStepSeconds * acceleration,
          .angle = state.angle + kStepSeconds * state.angular_velocity,
          .angular_velocity = state.angular_velocity + kStepSeconds * angular_acceleration,
          .steps = state.steps + 1};
}

bool HasFallen(const CartPole::State& state) {
  constexpr float kMaxAngle = 12 * std::numbers::pi_v<float> / 180;
  return std::abs(state.position) > 2.4f || std::abs(state.angle) > kMaxAngle;
}

// The returns of the newest episodes, as many as there are environments.
class RecentReturns {
 public:
  void Add(Index episode_return) { returns_[episodes_++ % returns_.size()] = episode_return; }
  double Mean() const {
    return std::accumulate(returns_.begin(), returns_.end(), 0.0) / returns_.size();
  }

 private:
  std::array<Index, PEER_ENVS> returns_ = {};
  Index episodes_ = 0;
};

RecentReturns recent_returns;

}  // namespace

namespace rl_tools {

void malloc(Device&, CartPole&) {}
void free(Device&, CartPole&) {}
void init(Device&, CartPole&) {}
void sample_initial_parameters(Device&, CartPole&, CartPole::Parameters&, Random&) {}

void sample_initial_state(Device& device, CartPole&, CartPole::Parameters&, CartPole::State& state,
                          Random& rng) {
  const auto draw = [&] {
    return random::uniform_real_distribution(device.random, -0.05f, 0.05f, rng);
  };
  state = {draw(), draw(), draw(), draw(), 0};
}

template <typename Action>
float step(Device&, CartPole&, CartPole::Parameters&, const CartPole::State& state,
           const Action& action, CartPole::State& next, Random&) {
  next = Advance(state, get(action, 0, 0) > 0);
  if (HasFallen(next) || next.steps == CartPole::EPISODE_STEP_LIMIT) recent_returns.Add(next.steps);
  return kStepSeconds;
}

template <typename Action>
float reward(Device&, CartPole&, CartPole::Parameters&, const CartPole::State&, const Action&,
             const CartPole::State&, Random&) {
  return 1;
}

template <typename Row>
void observe(Device&, CartPole&, CartPole::Parameters&, const CartPole::State& state,
             CartPole::Observation, Row& obs, Random&) {
  set(obs, 0, 0, state.position);
  set(obs, 0, 1, state.velocity);
  set(obs, 0, 2, state.angle);
  set(obs, 0, 3, state.angular_velocity);
}

bool terminated(Device&, CartPole&, CartPole::Parameters&, const CartPole::State& state, Random&) {
  return HasFallen(state);
}

}  // namespace rl_tools

// The loop calls the functions above, so it comes after them.
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>

namespace {

namespace ppo = rl_tools::rl::algorithms::ppo;

struct Settings : ppo::loop::core::DefaultParameters<Types, Index, CartPole> {
  static constexpr Index N_ENVIRONMENTS = PEER_ENVS;
  static constexpr Index ON_POLICY_RUNNER_STEPS_PER_ENV = PEER_ROLLOUT;
  static constexpr Index EPISODE_STEP_LIMIT = CartPole::EPISODE_STEP_LIMIT;
  static constexpr Index BATCH_SIZE = PEER_BATCH_SIZE;
  static constexpr Index ACTOR_HIDDEN_DIM = PEER_HIDDEN;
  static constexpr Index CRITIC_HIDDEN_DIM = PEER_HIDDEN;
  static constexpr auto ACTOR_ACTIVATION_FUNCTION =
      rl_tools::nn::activation_functions::PEER_ACTIVATION;
  static constexpr auto CRITIC_ACTIVATION_FUNCTION = ACTOR_ACTIVATION_FUNCTION;

  struct PPO_PARAMETERS : ppo::DefaultParameters<Types, Index, BATCH_SIZE> {
    static constexpr Index N_EPOCHS = PEER_EPOCHS;
    static constexpr float GAMMA = PEER_GAMMA;
    static constexpr float LAMBDA = PEER_GAE_LAMBDA;
    static constexpr float EPSILON_CLIP = PEER_CLIP;
    static constexpr float ACTION_ENTROPY_COEFFICIENT = PEER_ENTROPY_WEIGHT;
  };
};

using Config = ppo::loop::core::Config<Types, Index, Random, CartPole, Settings>;

double SecondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const double seconds = argc == 2 ? std::atof(argv[1]) : 0;
  if (seconds <= 0) {
    std::fprintf(stderr, "usage: %s SECONDS\n", argv[0]);
    return 2;
  }
  Device device;
  const auto loop = std::make_unique<Config::State<Config>>();
  rl_tools::malloc(device, *loop);
  rl_tools::init(device, *loop, /*seed=*/0);

  const auto train_on_rollout = [&](double progress) {
    const float learning_rate = PEER_LEARNING_RATE * (PEER_ANNEAL ? 1 - progress : 1);
    loop->actor_optimizer.parameters.alpha = learning_rate;
    loop->critic_optimizer.parameters.alpha = learning_rate;
    rl_tools::step(device, *loop);
  };
  train_on_rollout(0);  // The warm-up.
  const auto start = std::chrono::steady_clock::now();
  double steps = 0, took = 0;
  for (; took < seconds; took = SecondsSince(start)) {
    train_on_rollout(took / seconds);
    steps += Config::ENVIRONMENT_STEPS_PER_LOOP_STEP;
  }
  std::printf("{\"steps_per_second\": %f, \"final_return\": %f}\n", steps / took,
              recent_returns.Mean());
  rl_tools::free(device, *loop);
}
