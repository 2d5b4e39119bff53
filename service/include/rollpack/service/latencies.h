// A histogram of durations.
#ifndef ROLLPACK_SERVICE_LATENCIES_H_
#define ROLLPACK_SERVICE_LATENCIES_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace rollpack {

// Covers durations from a microsecond to an hour, to within 5%.
class Latencies {
 public:
  void Add(std::chrono::duration<double, std::micro> took) {
    const double bucket = kBucketsPerOctave * std::log2(std::max(took.count(), 1.0));
    ++counts_[std::min(static_cast<size_t>(bucket), counts_.size() - 1)];
    ++count_;
  }

  void Add(const Latencies& other) {
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
    count_ += other.count_;
  }

  int64_t count() const { return count_; }
  // The duration, in microseconds, that the fraction `share` of the durations did not exceed.
  // Requires count() > 0.
  double Percentile(double share) const {
    size_t bucket = 0;
    for (int64_t left = std::llround(std::ceil(share * static_cast<double>(count_)));
         (left -= counts_[bucket]) > 0;) {
      ++bucket;
    }
    return std::exp2((static_cast<double>(bucket) + 0.5) / kBucketsPerOctave);
  }

 private:
  static constexpr int kBucketsPerOctave = 8;
  std::array<int64_t, 32 * kBucketsPerOctave> counts_{};
  int64_t count_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_LATENCIES_H_
