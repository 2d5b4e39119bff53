#include "learner/metrics/timeline.h"

#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::array kNames = {
    "waiting",    "training",  "gather", "copy", "inference", "evaluation", "evaluation_inference",
    "checkpoint", "all_reduce"};
static_assert(kNames.size() == Timeline::Totals().size());

}  // namespace

const char* NameOf(Activity activity) { return kNames[static_cast<size_t>(activity)]; }

Timeline::~Timeline() { Finish().IgnoreError(); }

// The trace shows the host and the device as two processes, and each activity as a thread.
absl::Status Timeline::Trace(const std::filesystem::path& path) {
  const std::lock_guard lock(mutex_);
  path_ = path;
  ASSIGN_OR_RETURN(file_, OpenFile(path, "w"));
  spans_left_ = 1'000'000;
  for (const int process : {1, 2}) {
    std::fprintf(file_.get(), R"(%s{"ph":"M","name":"process_name","pid":%d,"args":{"name":"%s"}})",
                 process == 1 ? "{\"traceEvents\":[\n" : ",\n", process,
                 process == 1 ? "host" : "device");
    for (size_t i = 0; i < kNames.size(); ++i) {
      std::fprintf(file_.get(),
                   ",\n"
                   R"({"ph":"M","name":"thread_name","pid":%d,"tid":%zu,"args":{"name":"%s"}})",
                   process, 100 * process + i, kNames[i]);
    }
  }
  return absl::OkStatus();
}

void Timeline::Write(Activity activity, bool on_device, Clock::time_point start, double seconds) {
  if (spans_left_ == 0) return;
  --spans_left_;
  const int process = on_device ? 2 : 1;
  std::fprintf(file_.get(),
               ",\n"
               R"({"ph":"X","name":"%s","pid":%d,"tid":%d,"ts":%.1f,"dur":%.1f})",
               NameOf(activity), process, 100 * process + static_cast<int>(activity),
               Seconds(start - began_).count() * 1e6, seconds * 1e6);
}

void Timeline::Add(Activity activity, Clock::time_point start, Clock::time_point end) {
  const double seconds = Seconds(end - start).count();
  const std::lock_guard lock(mutex_);
  totals_[static_cast<size_t>(activity)] += seconds;
  Write(activity, /*on_device=*/false, start, seconds);
}

absl::Status Timeline::OnHost(Activity activity, Work work) {
  const Clock::time_point start = Clock::now();
  absl::Status status = work();
  Add(activity, start);
  return status;
}

absl::StatusOr<std::shared_ptr<const Timeline::ClockOrigin>> Timeline::OriginOf(Device& device) {
  // An origin is renewed regularly, because a GPU reports elapsed times as float32, and its clock
  // drifts from the host's.
  constexpr std::chrono::seconds kLifetime(5);
  std::shared_ptr<const ClockOrigin>& known = origins_[device.name()];
  if (known != nullptr && Clock::now() - known->time < kLifetime) return known;
  ASSIGN_OR_RETURN(const OwnedStream idle, device.CreateStream(Device::Priority::kHigh));
  ASSIGN_OR_RETURN(std::unique_ptr<Event> event, device.CreateTimedEvent());
  RETURN_IF_ERROR(event->Record(idle.get()));
  RETURN_IF_ERROR(device.Synchronize(idle.get()));
  return known = std::make_shared<const ClockOrigin>(ClockOrigin{std::move(event), Clock::now()});
}

absl::Status Timeline::OnDevice(Activity activity, Device& device, Stream stream, Work work) {
  if (device.is_host()) return work();
  std::unique_lock lock(mutex_);
  if (spans_left_ == 0) {
    lock.unlock();
    return work();
  }
  PendingSpan span = {activity, nullptr, nullptr, nullptr};
  ASSIGN_OR_RETURN(span.origin, OriginOf(device));
  lock.unlock();
  ASSIGN_OR_RETURN(span.start, device.CreateTimedEvent());
  ASSIGN_OR_RETURN(span.end, device.CreateTimedEvent());
  RETURN_IF_ERROR(span.start->Record(stream));
  RETURN_IF_ERROR(work());
  RETURN_IF_ERROR(span.end->Record(stream));
  lock.lock();
  pending_.push_back(std::move(span));
  return WritePending(/*wait=*/false);
}

absl::Status Timeline::WritePending(bool wait) {
  while (!pending_.empty() && (wait || pending_.front().end->Reached())) {
    const PendingSpan span = std::move(pending_.front());
    pending_.pop_front();
    if (wait) RETURN_IF_ERROR(span.end->Wait());
    ASSIGN_OR_RETURN(const double offset, span.start->SecondsSince(*span.origin->event));
    ASSIGN_OR_RETURN(const double seconds, span.end->SecondsSince(*span.start));
    Write(span.activity, /*on_device=*/true,
          span.origin->time + std::chrono::duration_cast<Clock::duration>(Seconds(offset)),
          seconds);
  }
  return absl::OkStatus();
}

Timeline::Totals Timeline::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

absl::Status Timeline::Finish() {
  const std::lock_guard lock(mutex_);
  if (file_ == nullptr) return absl::OkStatus();
  absl::Status status = WritePending(/*wait=*/true);
  spans_left_ = 0;
  const File file = std::move(file_);
  std::fputs("\n]}\n", file.get());
  if (std::fflush(file.get()) != 0 || std::ferror(file.get()) != 0) {
    status.Update(SystemError("cannot write " + Quote(path_.string())));
  }
  return status;
}

}  // namespace rollpack
