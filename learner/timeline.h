// Where a learner's time goes: always as totals, and on request as a Perfetto trace.
#ifndef ROLLPACK_LEARNER_TIMELINE_H_
#define ROLLPACK_LEARNER_TIMELINE_H_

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
#include "schema/files.h"

namespace rollpack {

enum class Activity : uint8_t {
  kWaiting,  // Of the trainer, for a batch.
  kTraining,
  kGather,
  kCopy,
  kInference,
  kEvaluation,
  kEvaluationInference,
  kCheckpoint,
};
const char* NameOf(Activity activity);

// Thread-safe.
class Timeline {
 public:
  using Clock = std::chrono::steady_clock;
  using Totals = std::array<double, 8>;  // Seconds on the host, by activity.
  using Work = absl::FunctionRef<absl::Status()>;

  ~Timeline();

  // Starts a trace, before any other call. It ends after about a million spans.
  absl::Status Trace(const std::filesystem::path& path);

  void Add(Activity activity, Clock::time_point start, Clock::time_point end = Clock::now());
  absl::Status OnHost(Activity activity, Work work);
  // If there is a trace, it gets the time at which the device does what `work` gives to `stream`.
  absl::Status OnDevice(Activity activity, Device& device, Stream stream, Work work);

  Totals totals() const;
  // Waits for the device's spans, and completes the file.
  absl::Status Finish();

 private:
  // A moment that both the host and a device have a time for.
  struct Origin {
    std::unique_ptr<Event> event;
    Clock::time_point time;
  };
  struct Pending {
    Activity activity;
    std::shared_ptr<const Origin> origin;
    std::unique_ptr<Event> start;
    std::unique_ptr<Event> end;
  };

  // These need the lock.
  absl::StatusOr<std::shared_ptr<const Origin>> OriginOf(Device& device);
  absl::Status WritePending(bool wait);
  void Write(Activity activity, bool on_device, Clock::time_point start, double seconds);

  const Clock::time_point began_ = Clock::now();
  mutable std::mutex mutex_;  // Guards all below.
  Totals totals_ = {};
  std::filesystem::path path_;
  File file_;
  int64_t spans_left_ = 0;
  std::map<std::string, std::shared_ptr<const Origin>> origins_;  // By the device's name.
  std::deque<Pending> pending_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TIMELINE_H_
