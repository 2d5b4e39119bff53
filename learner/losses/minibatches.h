// Cuts a batch into shuffled minibatches.
#ifndef ROLLPACK_LEARNER_LOSSES_MINIBATCHES_H_
#define ROLLPACK_LEARNER_LOSSES_MINIBATCHES_H_

#include <cstdint>

#include "learner/kernels/arrays.h"
#include "rollpack/replay/random.h"

namespace rollpack {

// A pseudo-random permutation of 0 to `size` - 1 that needs no table, so that each thread can
// compute its own entries.
class Shuffle {
 public:
  Shuffle(uint64_t seed, uint32_t size) : size_(size) {
    uint32_t bits = 2;
    while (uint64_t{1} << bits < size) ++bits;
    mask_ = static_cast<uint32_t>((uint64_t{1} << bits) - 1);
    shift_ = bits / 2;
    Random random = {seed};
    for (uint64_t& key : keys_) key = random.Next();
  }

  // Each round permutes the numbers below a power of two. A result that is out of range is
  // permuted again, which leaves a permutation of the numbers in range.
  ROLLPACK_HOST_DEVICE uint32_t operator[](uint32_t x) const {
    do {
      ROLLPACK_UNROLL for (const uint64_t key : keys_) {
        x = (x * (static_cast<uint32_t>(key) | 1) + static_cast<uint32_t>(key >> 32)) & mask_;
        x ^= x >> shift_;
      }
    } while (x >= size_);
    return x;
  }

 private:
  uint32_t size_;
  uint32_t mask_ = 0;
  uint32_t shift_ = 0;
  uint64_t keys_[4] = {};
};

// Takes `size` steps in the order of a shuffle, from `first` on, and copies their inputs. A place
// past the end of the batch, or an unused step, gives the step -1 and inputs of zeros.
struct TakeMinibatch {
  Shuffle order;
  int64_t first;
  int64_t size;
  const float* used;
  int64_t batch_steps;
  int32_t* steps;  // [size]
  RowCopy inputs[2];
  // For a memory, the shuffle is of whole rollouts of this length. Unused steps then keep their
  // inputs, and `sources` receives every row's step in the batch, or -1.
  int64_t length = 1;
  int32_t* sources = nullptr;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const Team::Range rows = team.TeamsPart(size);
    team.ForEach(rows.end - rows.begin, [&](int64_t i) {
      const auto place = static_cast<uint32_t>(first + rows.begin + i);
      const auto each = static_cast<uint32_t>(length);
      const uint32_t step = each == 1 ? order[place] : order[place / each] * each + place % each;
      const int32_t source = step < batch_steps ? static_cast<int32_t>(step) : -1;
      steps[rows.begin + i] = source >= 0 && used[step] != 0 ? source : -1;
      if (sources != nullptr) sources[rows.begin + i] = source;
    });
    for (const RowCopy& input : inputs)
      input.Gather(team, rows, sources != nullptr ? sources : steps);
  }
};
ROLLPACK_KERNEL(TakeMinibatch);

// Gives each sequence of a pass the state that its first step was recorded with, and marks the
// later steps that start an episode.
struct LoadStates {
  int64_t sequences;
  int64_t length;
  int64_t state_size;
  const int32_t* sources;  // For each row, its step in the batch or -1. Null if they are the same.
  // For each step of the batch.
  const float* recorded;
  const bool* terminated;
  const bool* truncated;
  // As in Module::Recurrence.
  float* state;
  bool* is_first;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const auto source = [&](int64_t row) { return sources == nullptr ? row : sources[row]; };
    team.Split(sequences * length, [&](int64_t row) {
      const int64_t before = row % length == 0 ? -1 : source(row - 1);
      is_first[row] = before >= 0 && (terminated[before] || truncated[before]);
    });
    team.Split(sequences * state_size, [&](int64_t i) {
      const int64_t step = source(i / state_size * length);
      state[i] = step < 0 ? 0 : recorded[step * state_size + i % state_size];
    });
  }
};
ROLLPACK_KERNEL(LoadStates);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_LOSSES_MINIBATCHES_H_
