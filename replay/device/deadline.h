// Turns a timeout into a point in time, so that all the waits of one call share it.
#ifndef ROLLPACK_REPLAY_DEVICE_DEADLINE_H_
#define ROLLPACK_REPLAY_DEVICE_DEADLINE_H_

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "rollpack/replay/polling.h"

namespace rollpack {

class Deadline {
 public:
  explicit Deadline(Timeout timeout) : is_poll_(timeout == kPoll) {
    constexpr std::chrono::duration<double> kForEver(1e9);  // Longer would overflow the clock.
    if (!timeout || *timeout > kForEver) return;
    end_ = Clock::now();
    if (timeout->count() > 0) *end_ += std::chrono::duration_cast<Clock::duration>(*timeout);
  }

  bool is_poll() const { return is_poll_; }
  bool passed() const { return end_ && Clock::now() >= *end_; }
  // Returns the earlier of this deadline and `timeout` from now.
  Deadline NoLaterThan(std::chrono::duration<double> timeout) const {
    const Deadline other(timeout);
    return end_ && end_ < other.end_ ? *this : other;
  }

  // Returns whether `done` came true in time.
  template <typename Predicate>
  bool Wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
            Predicate done) const {
    if (end_) return changed.wait_until(lock, *end_, done);
    changed.wait(lock, done);
    return true;
  }

 private:
  using Clock = std::chrono::steady_clock;
  bool is_poll_;
  std::optional<Clock::time_point> end_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_DEVICE_DEADLINE_H_
