// What a client needs in order to draw from several buffers as if they were one.
#ifndef ROLLPACK_SCHEMA_SAMPLING_MASS_H_
#define ROLLPACK_SCHEMA_SAMPLING_MASS_H_

#include <cstdint>

namespace rollpack {

// A window is drawn in proportion to its mass, which is (priority + epsilon)^alpha for a
// prioritized sampler, and otherwise 1.
struct SamplingMass {
  double total = 0;     // Of the windows that are ready.
  double smallest = 1;  // Of one such window.
  double beta = 0;      // The exponent of the importance weights. 0 if the sampler has none.
  bool closed = false;  // The buffer takes no more rows.
  int64_t allowed = INT64_MAX;  // The most windows that the limiter lets a sample have now.
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_SAMPLING_MASS_H_
