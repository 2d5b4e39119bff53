// The memory cap, the trace, and snapshots for evaluation.

#include "learner/metrics/device_wrappers.h"

#include <fstream>

#include <nlohmann/json.hpp>

#include "learner/inference/frozen_weights.h"
#include "learner/metrics/reports.h"
#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

using nlohmann::json;

TEST(WithMemoryLimit, SharesOneLimitWithTheOtherAllocator) {
  int64_t taken = 0;
  int64_t limit = 0;
  const std::shared_ptr<Device> device =
      WithMemoryLimit(std::make_shared<LateDevice>(), 100,
                      {[&] { return taken; }, [&](int64_t bytes) { limit = bytes; }});
  EXPECT_EQ(limit, 100);
  Memory held = Must(device->Allocate(60));
  EXPECT_EQ(limit, 40);
  taken = 30;
  EXPECT_EQ(Must(device->FreeBytes()), 10);
  EXPECT_TRUE(
      Fails(device->Allocate(11), "learner.max_gpu_gb", absl::StatusCode::kResourceExhausted));
  held.reset();
  EXPECT_EQ(limit, 100);
  Must(device->Allocate(70));
}

TEST(Timeline, ADeviceSpanIsWhenTheDeviceWorkedAndNotWhenItWasAsked) {
  const TempFolder folder;
  const auto late = std::make_shared<LateDevice>();
  Timeline timeline;
  Must(timeline.Trace(folder / "trace.json"));
  const auto nap = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
  const auto ask = [&] {
    late->Launch(nullptr, nap);
    return absl::OkStatus();
  };
  Must(timeline.OnDevice(Activity::kTraining, *late, nullptr, ask));
  int value = 0;
  Must(WithTracing(late, timeline)->Copy(&value, &value + 1, 0, nullptr));
  const Timeline::Clock::time_point start = Timeline::Clock::now();
  nap();
  timeline.Add(Activity::kWaiting, start);
  Must(timeline.Finish());

  std::map<std::string, json> spans;
  const json trace = json::parse(std::ifstream(folder / "trace.json"));
  for (const json& event : trace["traceEvents"]) {
    if (event["ph"] == "X") spans[event["name"]] = event;
  }
  const auto end = [&](const char* name) {
    return spans[name]["ts"].get<double>() + spans[name]["dur"].get<double>();
  };
  ASSERT_EQ(spans.size(), 3);
  EXPECT_NE(spans["training"]["pid"], spans["waiting"]["pid"]);
  EXPECT_GE(spans["training"]["dur"], 20'000);
  EXPECT_GE(spans["training"]["ts"], end("waiting") - 1);
  EXPECT_GE(spans["copy"]["ts"], end("training") - 1);
  EXPECT_GE(timeline.totals()[static_cast<size_t>(Activity::kWaiting)], 0.02);
}

TEST(Summary, NamesThePartThatOthersWaitFor) {
  const auto named = [](double waiting, double gather, double inference) {
    Summary summary;
    summary.time = {waiting, 10 - waiting, gather, 0, inference};
    summary.time_in_all = 10;
    const json limit = json::parse(summary.Json())["bottleneck"];
    return limit["part"].get<std::string>() + " " + limit["key"].get<std::string>();
  };
  EXPECT_EQ(named(1, 9, 9), "trainer learner.batch_size");
  EXPECT_EQ(named(7, 9, 6), "feed learner.gather_threads");
  EXPECT_EQ(named(7, 1, 9), "inference actors.envs");
  EXPECT_EQ(named(7, 1, 1), "actors actors.count");
}

int FrozenAfterOneOfTwoUpdates(const std::shared_ptr<LateDevice>& device) {
  const auto frozen = Must(FrozenWeights::Create(device, Must(Device::Open("cpu")), sizeof(int)));
  int weights = 0;
  int seen = -1;
  device->Launch(nullptr, [&] { ++weights; });
  Must(frozen->Freeze(&weights, 7, nullptr));
  device->Launch(nullptr, [&] { ++weights; });
  EXPECT_EQ(Must(frozen->Take(&seen, nullptr)), 7);
  Must(device->Synchronize(nullptr));
  return seen;
}

TEST(FrozenWeights, ReachAnotherDeviceAsTheyWereAtTheirPointInTheStream) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(FrozenAfterOneOfTwoUpdates(std::make_shared<LateDevice>(seed)), 1);
  }
  const LateDevice::Fault no_wait = {LateDevice::Fault::Call::kWait, 0};
  EXPECT_EQ(FrozenAfterOneOfTwoUpdates(std::make_shared<LateDevice>(0, no_wait)), 0);
}

}  // namespace
}  // namespace rollpack
