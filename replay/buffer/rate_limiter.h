// Keeps samples per insert near a target, so that neither side runs away from the other.
#ifndef ROLLPACK_REPLAY_BUFFER_RATE_LIMITER_H_
#define ROLLPACK_REPLAY_BUFFER_RATE_LIMITER_H_

#include <algorithm>
#include <cstdint>

#include <absl/status/status.h>

#include "rollpack/replay_options.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Decides from a buffer's counts. The buffer does the locking and the waiting.
class RateLimiter {
 public:
  explicit RateLimiter(const RateLimit& limit) : limit_(limit) {}

  // `arriving` is the number of rows that have been admitted but are not yet in `counts`.
  bool CanInsert(const ReplayStats& counts, int64_t arriving, int64_t rows) const {
    return (WarmingUp(counts) && counts.windows_ready + arriving < limit_.min_size) ||
           Surplus(counts) + SamplesFor(arriving + rows) <= limit_.tolerance;
  }

  bool CanSample(const ReplayStats& counts, int64_t size) const {
    return !WarmingUp(counts) && Surplus(counts) - static_cast<double>(size) >= -limit_.tolerance;
  }

  // The largest size for which CanSample is true.
  int64_t SamplesAllowed(const ReplayStats& counts) const {
    return WarmingUp(counts)
               ? 0
               : static_cast<int64_t>(std::clamp(Surplus(counts) + limit_.tolerance, 0.0, 1e18));
  }

  // These two record the size of the next add or sample. Each fails if the tolerance is too narrow
  // for that size together with the other side's latest size, which could block both sides. While
  // the buffer warms up to `min_size`, an add may have any size.
  absl::Status ExpectInsert(const ReplayStats& counts, int64_t rows) {
    if (WarmingUp(counts)) return absl::OkStatus();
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
    const double needed = (SamplesFor(rows) + static_cast<double>(size)) / 2;
    if (limit_.tolerance >= needed) return absl::OkStatus();
    return Invalid("limiter: adds of ", rows, " rows and samples of ", size,
                   " would block each other; raise the tolerance from ", limit_.tolerance, " to ",
                   needed, " or more");
  }

 private:
  // Whether the buffer is still filling up to `min_size` windows. The warm-up also ends once rows
  // are evicted and some window is ready: a full buffer may hold fewer windows than `min_size`, and
  // waiting would not bring more.
  bool WarmingUp(const ReplayStats& counts) const {
    return counts.windows_ready < limit_.min_size &&
           (counts.evicted == 0 || counts.windows_ready == 0);
  }
  double SamplesFor(int64_t rows) const {
    return static_cast<double>(rows) * limit_.samples_per_insert;
  }
  // How far inserts are ahead of the target, in samples.
  double Surplus(const ReplayStats& counts) const {
    return SamplesFor(counts.added - limit_.min_size) - static_cast<double>(counts.windows_sampled);
  }

  RateLimit limit_;
  int64_t insert_rows_ = 1;
  int64_t sample_size_ = 1;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_RATE_LIMITER_H_
