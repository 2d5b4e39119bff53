// Keeps samples per insert near a target, so that neither side runs away from the other.
#ifndef ROLLPACK_REPLAY_RATE_LIMITER_H_
#define ROLLPACK_REPLAY_RATE_LIMITER_H_

#include <cstdint>

#include <absl/status/status.h>

#include "rollpack/replay_options.h"
#include "schema/status.h"

namespace rollpack {

// Decides from a buffer's counts. The buffer does the locking and the waiting.
class RateLimiter {
 public:
  explicit RateLimiter(const RateLimit& limit) : limit_(limit) {}

  // `arriving` rows have been let in, and are not yet counted.
  bool CanInsert(const ReplayStats& now, int64_t arriving, int64_t rows) const {
    return (WarmingUp(now) && now.windows_ready + arriving < limit_.min_size) ||
           Lead(now) + Worth(arriving + rows) <= limit_.tolerance;
  }

  bool CanSample(const ReplayStats& now, int64_t size) const {
    return !WarmingUp(now) && Lead(now) - static_cast<double>(size) >= -limit_.tolerance;
  }

  // Each fails if the range is too narrow for this batch beside the other side's latest, which
  // could block both sides. Rows that fill the buffer to its minimum may come in any number.
  absl::Status ExpectInsert(const ReplayStats& now, int64_t rows) {
    if (WarmingUp(now)) return absl::OkStatus();
    RETURN_IF_ERROR(CheckRange(rows, sample_size_));
    insert_rows_ = rows;
    return absl::OkStatus();
  }

  absl::Status ExpectSample(int64_t size) {
    RETURN_IF_ERROR(CheckRange(insert_rows_, size));
    sample_size_ = size;
    return absl::OkStatus();
  }

  absl::Status CheckRange(int64_t rows, int64_t size) const {
    const double needed = (Worth(rows) + static_cast<double>(size)) / 2;
    if (limit_.tolerance >= needed) return absl::OkStatus();
    return Invalid("limiter: adds of ", rows, " rows and samples of ", size,
                   " would block each other; raise the tolerance from ", limit_.tolerance, " to ",
                   needed, " or more");
  }

 private:
  // A full buffer may hold fewer windows than the minimum, and waiting would not bring more.
  bool WarmingUp(const ReplayStats& now) const {
    return now.windows_ready < limit_.min_size && (now.evicted == 0 || now.windows_ready == 0);
  }
  double Worth(int64_t rows) const { return static_cast<double>(rows) * limit_.samples_per_insert; }
  // How far inserts are ahead of the target, in samples.
  double Lead(const ReplayStats& now) const {
    return Worth(now.added - limit_.min_size) - static_cast<double>(now.windows_sampled);
  }

  RateLimit limit_;
  int64_t insert_rows_ = 1;
  int64_t sample_size_ = 1;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_RATE_LIMITER_H_
