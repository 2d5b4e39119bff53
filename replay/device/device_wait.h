// A wait for a device, which a timeout or the buffer's closing can end.
#ifndef ROLLPACK_REPLAY_DEVICE_DEVICE_WAIT_H_
#define ROLLPACK_REPLAY_DEVICE_DEVICE_WAIT_H_

#include <chrono>
#include <functional>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "replay/device/deadline.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// The awaited work may be queued behind the user's own kernels, which can take any time, so the
// wait needs a deadline. But a copy that is merely in progress should not fail a call whose timeout
// is 0, so each wait lasts at least kMinWait before the deadline applies. With kPoll there is no
// wait at all.
class DeviceWait {
 public:
  using Seconds = std::chrono::duration<double>;
  static constexpr Seconds kSlice{0.01};
  static constexpr Seconds kMinWait{0.2};

  // `interruption` is called after each slice of waiting, with no lock held. If it returns an
  // error, the wait ends with that error.
  explicit DeviceWait(Deadline deadline, std::function<absl::Status()> interruption = nullptr)
      : deadline_(deadline), interruption_(std::move(interruption)) {}

  const Deadline& deadline() const { return deadline_; }

  // Calls `wait_for(kSlice)` until it returns true.
  absl::Status Until(absl::FunctionRef<absl::StatusOr<bool>(Seconds)> wait_for) const {
    const Deadline min_wait(kMinWait);
    while (true) {
      const bool is_last_try = deadline_.is_poll() || (min_wait.passed() && deadline_.passed());
      ASSIGN_OR_RETURN(const bool done, wait_for(deadline_.is_poll() ? Seconds(0) : kSlice));
      if (done) return absl::OkStatus();
      if (interruption_) RETURN_IF_ERROR(interruption_());
      if (is_last_try)
        return absl::DeadlineExceededError("the GPU is still busy with earlier work");
    }
  }

  absl::Status Until(Event& event) const {
    if (event.Reached()) return absl::OkStatus();
    return Until([&](Seconds slice) { return event.WaitFor(slice); });
  }

 private:
  Deadline deadline_;
  std::function<absl::Status()> interruption_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_DEVICE_DEVICE_WAIT_H_
