// A run's time, without the time during which its process was suspended.
#ifndef ROLLPACK_LEARNER_RUN_LOOP_RUN_CLOCK_H_
#define ROLLPACK_LEARNER_RUN_LOOP_RUN_CLOCK_H_

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace rollpack {

// A thread reads the time often. Only a suspension, as by Ctrl-Z, can keep that thread from running
// for long, so a long gap between two readings counts as a short one. Thread-safe.
class RunClock {
 public:
  double seconds() {
    const std::lock_guard lock(mutex_);
    return Read();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};
  static constexpr Clock::duration kLongestGap = 5 * kInterval;

  double Read() {
    const Clock::time_point now = Clock::now();
    total_ += std::min(now - last_reading_, kLongestGap);
    last_reading_ = now;
    return std::chrono::duration<double>(total_).count();
  }

  std::mutex mutex_;  // Guards the next two.
  Clock::duration total_ = {};
  Clock::time_point last_reading_ = Clock::now();
  std::jthread reader_{[this](const std::stop_token& stop) {
    std::condition_variable_any never;
    for (std::unique_lock lock(mutex_); !stop.stop_requested(); Read())
      never.wait_for(lock, stop, kInterval, [] { return false; });
  }};
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_RUN_CLOCK_H_
