// A histogram of durations.
#ifndef ROLLPACK_SERVICE_LATENCIES_H_
#define ROLLPACK_SERVICE_LATENCIES_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace rollpack {

// From a microsecond to an hour, to within 5%.
class Latencies {
 public:
  void Add(std::chrono::duration<double, std::micro> took) {
    const double bucket = kPerOctave * std::log2(std::max(took.count(), 1.0));
    ++counts_[std::min(static_cast<size_t>(bucket), counts_.size() - 1)];
    ++count_;
  }

  int64_t count() const { return count_; }
  // The time, in microseconds, that `share` of them did not exceed. Needs a count.
  double Percentile(double share) const {
    size_t bucket = 0;
    for (int64_t left = std::llround(std::ceil(share * static_cast<double>(count_)));
         (left -= counts_[bucket]) > 0;) {
      ++bucket;
    }
    return std::exp2((static_cast<double>(bucket) + 0.5) / kPerOctave);
  }

 private:
  static constexpr int kPerOctave = 8;
  std::array<int64_t, 32 * kPerOctave> counts_{};
  int64_t count_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_LATENCIES_H_
