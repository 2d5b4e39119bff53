// bench-contention [SECONDS [GATHER_THREADS]]
// Times ReplayBuffer::Add on a full buffer, alone and beside one thread that samples without a
// pause. Adds come at fixed times, so one that is delayed cannot hide among many quick ones.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <stop_token>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include <absl/strings/numbers.h>

#include "rollpack/replay_buffer.h"
#include "rollpack/schema/exit_status.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::microseconds kAddInterval(250);

// The rows and sizes of `rollpack bench replay`.
struct Workload {
  const char* name;
  int64_t capacity;
  int64_t envs;
  std::array<int64_t, 2> batch_sizes;
  std::vector<Field> fields;
};

std::vector<Workload> Workloads() {
  const Field terminated = {"terminated", {}, DType::kBool};
  const auto bits = [](const char* name, int64_t size, DType dtype) {
    return Field{name, {size}, dtype, /*bits=*/true};
  };
  const auto frames = [](const char* name) {
    return Field{name, {4, 84, 84}, DType::kUint8, /*bits=*/false, /*stack=*/4};
  };
  return {
      {"control",
       1'000'000,
       64,
       {256, 4096},
       {{"obs", {17}}, {"action", {6}}, {"reward"}, {"next_obs", {17}}, terminated}},
      {"holdem",
       150'000,
       64,
       {256, 1024},
       {bits("policy_data", 659, DType::kFloat32),
        bits("value_data", 693, DType::kFloat32),
        bits("action_mask", 102, DType::kBool),
        {"rewards"},
        {"regret_probs"}}},
      {"atari",
       16'000,
       8,
       {32, 512},
       {frames("obs"), {"action", {}, DType::kInt64}, {"reward"}, frames("next_obs"), terminated}}};
}

// Adds one step of every environment at a time. A stacked field moves on by one random frame in
// each step, and all other values are 0.
class Actor {
 public:
  Actor(const Workload& workload, ReplayBuffer& buffer)
      : workload_(workload),
        buffer_(buffer),
        streams_(workload.envs),
        zeros_(workload.envs * buffer.options().spec.row_bytes()),
        frames_(workload.envs * kEpisodeBytes) {
    std::iota(streams_.begin(), streams_.end(), 0);
    std::ranges::generate(frames_, std::minstd_rand());
  }

  absl::Status Add() {
    columns_.clear();
    for (const Field& field : workload_.fields) {
      const int64_t first_frame = step_ + (field.name == "next_obs" ? 1 : 0);
      columns_.push_back(field.stack > 0
                             ? Column{&frames_[first_frame * kFrameBytes], kEpisodeBytes}
                             : Column{zeros_.data(), field.bytes()});
    }
    step_ = (step_ + 1) % kEpisodeSteps;
    return buffer_.Add({workload_.envs, columns_, streams_});
  }

 private:
  static constexpr int64_t kEpisodeSteps = 200;
  static constexpr int64_t kFrameBytes = int64_t{84} * 84;
  static constexpr int64_t kEpisodeBytes = (kEpisodeSteps + 4) * kFrameBytes;

  const Workload& workload_;
  ReplayBuffer& buffer_;
  std::vector<int64_t> streams_;
  std::vector<uint8_t> zeros_;
  std::vector<uint8_t> frames_;
  std::vector<Column> columns_;
  int64_t step_ = 0;
};

// Appends each add's time, in microseconds.
absl::Status TimeAdds(Actor& actor, Seconds seconds, std::vector<double>& times) {
  const auto end = Clock::now() + seconds;
  for (Clock::time_point start = Clock::now(); start < end; start = Clock::now()) {
    RETURN_IF_ERROR(actor.Add());
    times.push_back(1e6 * Seconds(Clock::now() - start).count());
    while (Clock::now() < start + kAddInterval) continue;
  }
  return absl::OkStatus();
}

double Percentile(std::vector<double>& times, size_t percent) {
  std::ranges::sort(times);
  return times[times.size() * percent / 100];
}

// The two conditions take turns, so that a change in the machine's speed affects both.
absl::Status Measure(const Workload& workload, const SamplerOptions& sampler, int64_t threads,
                     Seconds seconds) {
  constexpr int kTurns = 5;
  ASSIGN_OR_RETURN(const Spec spec, Spec::Create(workload.fields));
  ASSIGN_OR_RETURN(const auto buffer, ReplayBuffer::Create({.capacity = workload.capacity,
                                                            .spec = spec,
                                                            .sampler = sampler,
                                                            .gather_threads = threads}));
  Actor actor(workload, *buffer);
  while (buffer->stats().evicted == 0) RETURN_IF_ERROR(actor.Add());
  for (const int64_t size : workload.batch_sizes) {
    std::vector<double> alone;
    std::vector<double> beside;
    Seconds sampling_time(0);
    const int64_t batches_before = buffer->stats().batches;
    for (int turn = 0; turn < kTurns; ++turn) {
      RETURN_IF_ERROR(TimeAdds(actor, seconds / kTurns, alone));
      const Clock::time_point start = Clock::now();
      absl::Status sampled;
      std::jthread sampling([&](const std::stop_token& stop) {
        while (sampled.ok() && !stop.stop_requested()) sampled = buffer->Sample(size).status();
      });
      RETURN_IF_ERROR(TimeAdds(actor, seconds / kTurns, beside));
      sampling = {};
      sampling_time += Clock::now() - start;
      RETURN_IF_ERROR(sampled);
    }
    std::printf(
        "%-8s %-12s %6jd %10.1f %10.1f %10.1f %10.1f %6.1f %10.0f\n", workload.name,
        std::holds_alternative<Uniform>(sampler) ? "uniform" : "prioritized", size,
        Percentile(alone, 50), Percentile(beside, 50), Percentile(alone, 99),
        Percentile(beside, 99), Percentile(beside, 99) / Percentile(alone, 99),
        static_cast<double>(buffer->stats().batches - batches_before) / sampling_time.count());
  }
  return absl::OkStatus();
}

absl::Status Bench(const std::vector<std::string>& arguments) {
  double seconds = 2;
  int64_t threads = 1;
  if (arguments.size() > 2 ||
      (!arguments.empty() && !(absl::SimpleAtod(arguments[0], &seconds) && seconds >= 0.01)) ||
      (arguments.size() > 1 && !absl::SimpleAtoi(arguments[1], &threads))) {
    return Invalid("usage: bench-contention [SECONDS [GATHER_THREADS]], with 0.01 seconds or more");
  }
  std::printf("Microseconds for one add\n%-8s %-12s %6s %10s %10s %10s %10s %6s %10s\n", "rows",
              "sampler", "batch", "p50 alone", "p50 beside", "p99 alone", "p99 beside", "ratio",
              "batches/s");
  for (const Workload& workload : Workloads()) {
    for (const SamplerOptions& sampler :
         {SamplerOptions(Uniform{}), SamplerOptions(Prioritized{})}) {
      RETURN_IF_ERROR(Measure(workload, sampler, threads, Seconds(seconds)));
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Bench); }
