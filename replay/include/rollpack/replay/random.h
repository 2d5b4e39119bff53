// Fast random numbers, for drawing rows and actions.
#ifndef ROLLPACK_REPLAY_RANDOM_H_
#define ROLLPACK_REPLAY_RANDOM_H_

#include <cstdint>

#include "rollpack/schema/host_device.h"

namespace rollpack {

// SplitMix64. Its state is one number, and unlike <random>'s distributions it draws the same values
// on every platform, which a saved buffer relies on.
struct Random {
  uint64_t state = 0;

  ROLLPACK_HOST_DEVICE uint64_t Next() {
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }

  // Jumps to another place in the sequence, which differs for each `branch`.
  ROLLPACK_HOST_DEVICE void Diverge(uint64_t branch) {
    state = Random{state ^ Random{branch}.Next()}.Next();
  }

  // Below returns an integer in [0, bound), and Unit a real number in [0, 1).
  int64_t Below(int64_t bound) {
    return static_cast<int64_t>(static_cast<__uint128_t>(Next()) * bound >> 64);
  }
  double Unit() { return static_cast<double>(static_cast<int64_t>(Next() >> 11)) * 0x1p-53; }
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_RANDOM_H_
