// Where a learner's time goes: always as totals, and on request as a Perfetto trace.
#ifndef ROLLPACK_LEARNER_METRICS_TIMELINE_H_
#define ROLLPACK_LEARNER_METRICS_TIMELINE_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "rollpack/device.h"
#include "rollpack/schema/files.h"

namespace rollpack {

enum class Activity : uint8_t {
  kWaiting,  // The trainer waits for a batch.
  kTraining,
  kGather,
  kCopy,
  kInference,
  kEvaluation,
  kEvaluationInference,
  kCheckpoint,
  kAllReduce,  // A part of kTraining. It includes the wait for slower ranks.
};
const char* NameOf(Activity activity);

// Thread-safe.
class Timeline {
 public:
  using Clock = std::chrono::steady_clock;
  using Totals = std::array<double, 9>;  // Seconds on the host, by activity.
  using Work = absl::FunctionRef<absl::Status()>;

  ~Timeline();

  // Starts writing a trace. Call before any other method. The trace stops after about a million
  // spans.
  absl::Status Trace(const std::filesystem::path& path);

  void Add(Activity activity, Clock::time_point start, Clock::time_point end = Clock::now());
  absl::Status OnHost(Activity activity, Work work);
  // Calls `work`. If a trace is being written, also records when the device executes the operations
  // that `work` queues on `stream`.
  absl::Status OnDevice(Activity activity, Device& device, Stream stream, Work work);

  Totals totals() const;
  // Waits for the device's spans, and completes the file.
  absl::Status Finish();

 private:
  // A moment that is known on both the host's clock and a device's clock, for converting between
  // them.
  struct ClockOrigin {
    std::unique_ptr<Event> event;
    Clock::time_point time;
  };
  struct PendingSpan {
    Activity activity;
    std::shared_ptr<const ClockOrigin> origin;
    std::unique_ptr<Event> start;
    std::unique_ptr<Event> end;
  };

  // The caller of these methods must hold `mutex_`.
  absl::StatusOr<std::shared_ptr<const ClockOrigin>> OriginOf(Device& device);
  absl::Status WritePending(bool wait);
  void Write(Activity activity, bool on_device, Clock::time_point start, double seconds);

  const Clock::time_point began_ = Clock::now();
  mutable std::mutex mutex_;  // Guards all below.
  Totals totals_ = {};
  std::filesystem::path path_;
  File file_;
  int64_t spans_left_ = 0;
  std::map<std::string, std::shared_ptr<const ClockOrigin>> origins_;  // By the device's name.
  std::deque<PendingSpan> pending_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_TIMELINE_H_
