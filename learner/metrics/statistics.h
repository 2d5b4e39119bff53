// The mean of some returns, and how well that mean is known.
#ifndef ROLLPACK_LEARNER_METRICS_STATISTICS_H_
#define ROLLPACK_LEARNER_METRICS_STATISTICS_H_

#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

namespace rollpack {

// A figure is NaN if there are too few values for it.
struct SampleStatistics {
  double mean = std::numeric_limits<double>::quiet_NaN();
  double deviation = mean;
  double margin = mean;  // Half the width of the mean's 95% confidence interval.

  static SampleStatistics Of(std::span<const double> values) {
    SampleStatistics sample;
    const auto count = static_cast<double>(values.size());
    if (!values.empty()) sample.mean = std::reduce(values.begin(), values.end()) / count;
    if (values.size() < 2) return sample;
    double squares = 0;
    for (const double value : values) squares += (value - sample.mean) * (value - sample.mean);
    sample.deviation = std::sqrt(squares / (count - 1));
    sample.margin = StudentQuantile(values.size() - 1) * sample.deviation / std::sqrt(count);
    return sample;
  }

 private:
  // The 97.5% quantile of Student's t: from a table, and beyond it by the Cornish-Fisher series.
  static double StudentQuantile(size_t degrees) {
    constexpr std::array kFirst = {12.706, 4.303, 3.182, 2.776, 2.571};
    if (degrees <= kFirst.size()) return kFirst[degrees - 1];
    const double x = 1 / static_cast<double>(degrees);
    return 1.95996 + x * (2.37227 + x * (2.82250 + x * 2.55585));
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_STATISTICS_H_
