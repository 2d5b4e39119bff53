// rollpack-bench-learner DEVICE ADDRESS SECONDS
// Prints JSON. `rollpack bench learner` checks what users type, and draws the table.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <set>
#include <thread>

#include <ATen/Parallel.h>
#include <nlohmann/json.hpp>

#include "bench/learner/round_trip.h"
#include "bench/learner/training_step.h"
#include "learner/run/setup.h"
#include "rollpack/replay/worker_pool.h"
#include "rollpack/schema/exit_status.h"
#include "rollpack/service/process.h"

namespace rollpack {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int64_t kBatchRows = 1024;
constexpr int64_t kGroupRows = 256;

// Times `call` repeatedly, and divides each time by `parts`, the number of steps in one call. The
// first quarter of the calls is discarded as warm-up.
absl::StatusOr<nlohmann::json> Time(const ComputeStream::Graph& call, Seconds seconds,
                                    int parts = 1) {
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

absl::Status RunQueued(const ComputeStream::Graph& step, ComputeStream& compute) {
  for (int i = 0; i < ComputeStream::kMaxQueued; ++i) RETURN_IF_ERROR(step());
  return compute.Finish();
}

// Times both training steps with each number of threads in turns, and keeps each one's best.
absl::StatusOr<nlohmann::json> TimeSteps(const Model& model, const std::string& device_name,
                                         Seconds seconds) {
  constexpr int kRounds = 3;
  nlohmann::json best;
  for (const int64_t threads : std::set<int64_t>{1, WorkerPool::Cores()}) {
    DefaultBackend backend;
    Config config;
    config.learner.threads = threads;
    ASSIGN_OR_RETURN(const auto device, OpenDevice(backend, device_name, config));
    if (!device->is_host() && threads > 1) break;
    at::set_num_threads(static_cast<int>(threads));
    ASSIGN_OR_RETURN(const TrainingSteps steps,
                     TrainingSteps::Create(model, kBatchRows, device, backend));
    for (int round = 0; round < 2 * kRounds; ++round) {
      const bool ours = round % 2 == 0;
      const auto run = [&] {
        return ours ? RunQueued(steps.ours, *steps.compute)
                    : RunQueued(steps.eager, *steps.torch_compute);
      };
      ASSIGN_OR_RETURN(nlohmann::json times,
                       Time(run, seconds / (2 * kRounds), ComputeStream::kMaxQueued));
      times["threads"] = threads;
      nlohmann::json& kept = best[ours ? "step" : "eager_step"];
      if (kept.is_null() || times["p50_us"] < kept["p50_us"]) kept = times;
    }
  }
  return best;
}

absl::StatusOr<nlohmann::json> Measure(const std::string& device_name, const std::string& address,
                                       Seconds seconds) {
  ASSIGN_OR_RETURN(const Model model,
                   Model::Create("policy", {fields::kObs, {128}}, {{256, 256}, "relu"}, 16, 1));
  ASSIGN_OR_RETURN(const Model small,
                   Model::Create("policy", {fields::kObs, {4}}, {{64, 64}, "relu"}, 2, 1));
  ASSIGN_OR_RETURN(nlohmann::json report, TimeSteps(model, device_name, seconds));
  ASSIGN_OR_RETURN(const nlohmann::json small_report, TimeSteps(small, device_name, seconds));
  for (const auto& [way, times] : small_report.items()) report["small_" + way] = times;

  DefaultBackend backend;
  ASSIGN_OR_RETURN(const auto device, OpenDevice(backend, device_name, Config()));
  report["device"] = device->name();
  ASSIGN_OR_RETURN(const TrainingSteps steps,
                   TrainingSteps::Create(model, kBatchRows, device, backend));
  ComputeStream& compute = *steps.compute;
  const Block weights = steps.state.WeightsOf(0);
  ASSIGN_OR_RETURN(const auto exchange,
                   WeightExchange::Create(device, std::ssize(weights.packed())));
  const auto publish = [&] { return exchange->Publish(weights.data(0), 0, compute.stream()); };
  RETURN_IF_ERROR(publish());
  ASSIGN_OR_RETURN(const auto trip,
                   RoundTrip::Create(model, kGroupRows, exchange, device, address, backend));
  const auto go = [&] { return trip->Go(); };
  ASSIGN_OR_RETURN(report["round_trip_idle"], Time(go, seconds));

  absl::Status trained;
  std::jthread trainer([&](const std::stop_token& stop) {
    while (trained.ok() && !stop.stop_requested()) {
      trained.Update(RunQueued(steps.ours, compute));
      trained.Update(publish());
    }
  });
  ASSIGN_OR_RETURN(report["round_trip_training"], Time(go, seconds));
  trainer = {};
  RETURN_IF_ERROR(trained);
  RETURN_IF_ERROR(compute.Finish());  // The last Publish may still be using the exchange.
  return report;
}

absl::Status Bench(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) return Invalid("start this program with `rollpack bench learner`");
  KeepFreedMemory();
  ASSIGN_OR_RETURN(const nlohmann::json report,
                   Measure(arguments[0], arguments[1], Seconds(std::stod(arguments[2]))));
  std::puts(report.dump().c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Bench); }
