// rollpack-bench-learner DEVICE ADDRESS SECONDS
// Prints JSON. `rollpack bench learner` checks what users type, and draws the table.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include <nlohmann/json.hpp>

#include "bench/round_trip.h"
#include "bench/training_step.h"
#include "learner/setup.h"
#include "schema/exit_status.h"
#include "service/process.h"

namespace rollpack {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int64_t kBatchRows = 1024;
constexpr int64_t kGroupRows = 256;

// Of one of the `parts` that a call has. A first quarter of the calls is warm-up.
absl::StatusOr<nlohmann::json> Time(const Lane::Graph& call, Seconds seconds, int parts = 1) {
  std::vector<double> times;
  const auto end = Clock::now() + seconds;
  for (auto start = Clock::now(); start < end || times.size() < 4; start = Clock::now()) {
    RETURN_IF_ERROR(call());
    times.push_back(1e6 * Seconds(Clock::now() - start).count() / parts);
  }
  times.erase(times.begin(), times.begin() + std::ssize(times) / 4);
  std::ranges::sort(times);
  return nlohmann::json{{"p50_us", times[times.size() / 2]},
                        {"p99_us", times[times.size() * 99 / 100]}};
}

absl::Status RunQueued(const Lane::Graph& step, Lane& lane) {
  for (int i = 0; i < Lane::kMostQueued; ++i) RETURN_IF_ERROR(step());
  return lane.Finish();
}

absl::StatusOr<nlohmann::json> Measure(const std::shared_ptr<Device>& device,
                                       const std::string& address, Seconds seconds) {
  ASSIGN_OR_RETURN(const Model model,
                   Model::Create("policy", {fields::kObs, {128}}, {{256, 256}, "relu"}, 16, 1));
  ASSIGN_OR_RETURN(const TrainingSteps steps, TrainingSteps::Create(model, kBatchRows, device));
  Lane& lane = *steps.lane;
  nlohmann::json report = {{"device", device->name()}};
  for (const auto& way : {std::pair<const char*, Lane::Graph>{"step", steps.ours},
                          {"eager_step", [&] { return lane.Run(steps.eager); }}}) {
    ASSIGN_OR_RETURN(report[way.first],
                     Time([&] { return RunQueued(way.second, lane); }, seconds, Lane::kMostQueued));
  }

  const at::Tensor& weights = steps.weights.networks()[0].flat();
  ASSIGN_OR_RETURN(const auto exchange,
                   WeightExchange::Create(device, static_cast<int64_t>(weights.nbytes())));
  const auto publish = [&] { return exchange->Publish(weights.data_ptr(), 0, lane.stream()); };
  RETURN_IF_ERROR(publish());
  ASSIGN_OR_RETURN(const auto trip,
                   RoundTrip::Create(model, kGroupRows, exchange, device, address));
  const auto go = [&] { return trip->Go(); };
  ASSIGN_OR_RETURN(report["round_trip_idle"], Time(go, seconds));

  absl::Status trained;
  std::jthread trainer([&](const std::stop_token& stop) {
    while (trained.ok() && !stop.stop_requested()) {
      trained.Update(RunQueued(steps.ours, lane));
      trained.Update(publish());
    }
  });
  ASSIGN_OR_RETURN(report["round_trip_training"], Time(go, seconds));
  trainer = {};
  RETURN_IF_ERROR(trained);
  return report;
}

absl::Status Bench(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) return Invalid("start this program with `rollpack bench learner`");
  KeepFreedMemory();
  const Config config;
  ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, OpenTorchDevice(arguments[0], config));
  SetTorchThreads(static_cast<int>(config.learner.threads));
  ASSIGN_OR_RETURN(const nlohmann::json report,
                   Measure(device, arguments[1], Seconds(std::stod(arguments[2]))));
  std::puts(report.dump().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Bench); }
