// One step of an LSTM or a GRU, forward and backward. The equations, and the order of the gates,
// are those of torch.nn.LSTM and torch.nn.GRU.
#ifndef ROLLPACK_LEARNER_KERNELS_MEMORY_CELL_H_
#define ROLLPACK_LEARNER_KERNELS_MEMORY_CELL_H_

#include <cstdint>

#include "learner/kernels/mlp.h"

namespace rollpack {

// The sizes of a call. An array of rows is [sequences, steps, ...].
struct CellShape {
  static constexpr int64_t kKept = 6;  // The values that Backward needs for each unit of a row.

  bool is_lstm;
  int64_t sequences;
  int64_t steps;
  int64_t units;
  const bool* is_first;  // For each row.

  ROLLPACK_HOST_DEVICE int64_t gate_values() const { return (is_lstm ? 4 : 3) * units; }
  ROLLPACK_HOST_DEVICE int64_t state_values() const { return (is_lstm ? 2 : 1) * units; }

  // Calls `work(unit)` for each unit of each sequence, where `work` is `prepare(sequence)`.
  template <typename Prepare>
  ROLLPACK_HOST_DEVICE void ForEachUnit(const Team& team, Prepare prepare) const {
    for (int64_t sequence = team.index(); sequence < sequences; sequence += team.count()) {
      const auto work = prepare(sequence);
      ROLLPACK_INDEPENDENT for (int64_t unit = team.rank(); unit < units; unit += team.size())
          work(unit);
    }
  }
};

ROLLPACK_HOST_DEVICE float Tanh(float x) { return Activate(Activation::kTanh, x); }
ROLLPACK_HOST_DEVICE float Sigmoid(float x) { return 0.5F + 0.5F * Tanh(0.5F * x); }

// Clears the state of each sequence whose episode starts at `step`, and copies the state's outputs
// to where the recurrent weights read them.
struct StartCellStep {
  CellShape shape;
  int64_t step;
  float* state;         // [sequences, state values]: h, and then an LSTM's c.
  float* previous;      // [sequences, units]
  float* all_previous;  // [rows, units]. Null unless the call keeps its activations.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    shape.ForEachUnit(team, [&](int64_t sequence) {
      const int64_t row = sequence * shape.steps + step;
      float* const own = state + sequence * shape.state_values();
      return [=, *this, resets = shape.is_first[row]](int64_t j) {
        if (resets) own[j] = own[shape.state_values() - shape.units + j] = 0;
        previous[sequence * shape.units + j] = own[j];
        if (all_previous != nullptr) all_previous[row * shape.units + j] = own[j];
      };
    });
  }
};
ROLLPACK_KERNEL(StartCellStep);

struct CellForward {
  CellShape shape;
  int64_t step;
  const float* input;      // [rows, gate values]: the inputs' share of the gates.
  const float* recurrent;  // [sequences, gate values]: the state's share.
  float* state;
  float* output;  // [rows, units]
  // [sequences, kept_steps, kKept, units]. With one step, it is scratch space.
  float* kept;
  int64_t kept_steps;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int64_t n = shape.units;
    const auto run = [&](auto cell) {
      shape.ForEachUnit(team, [&](int64_t sequence) {
        const int64_t row = sequence * shape.steps + step;
        return [=, x = input + row * shape.gate_values(),
                r = recurrent + sequence * shape.gate_values(),
                s = state + sequence * shape.state_values(), y = output + row * n,
                k = kept + (sequence * kept_steps + step % kept_steps) * CellShape::kKept *
                               n](int64_t j) { y[j] = s[j] = cell(x + j, r + j, s + j, k + j); };
      });
    };
    if (shape.is_lstm) {
      return run([n](const float* x, const float* r, float* s, float* k) {
        const float in = k[0] = Sigmoid(x[0] + r[0]);
        const float forget = k[n] = Sigmoid(x[n] + r[n]);
        const float candidate = k[2 * n] = Tanh(x[2 * n] + r[2 * n]);
        const float out = k[3 * n] = Sigmoid(x[3 * n] + r[3 * n]);
        const float earlier = k[4 * n] = s[n];
        const float cell = s[n] = forget * earlier + in * candidate;
        const float squashed = k[5 * n] = Tanh(cell);
        return out * squashed;
      });
    }
    run([n](const float* x, const float* r, const float* s, float* k) {
      const float reset = k[0] = Sigmoid(x[0] + r[0]);
      const float update = k[n] = Sigmoid(x[n] + r[n]);
      const float from_state = k[3 * n] = r[2 * n];
      const float candidate = k[2 * n] = Tanh(x[2 * n] + reset * from_state);
      const float earlier = k[4 * n] = s[0];
      return candidate + update * (earlier - candidate);
    });
  }
};
ROLLPACK_KERNEL(CellForward);

// Call for the steps in reverse order.
struct CellBackward {
  CellShape shape;
  int64_t step;
  const float* kept;
  const float* output_gradient;  // [rows, units]
  // Both are [sequences, units], and are from the next step: the gradient of h through the
  // recurrent weights, and what passes them by, which is an LSTM's gradient of c, or the rest of a
  // GRU's of h.
  const float* through_weights;
  float* carried;
  float* input_gradient;          // [rows, gate values]
  float* recurrent_gradient;      // [sequences, gate values]
  float* all_recurrent_gradient;  // [rows, gate values]

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int64_t n = shape.units;
    shape.ForEachUnit(team, [&](int64_t sequence) {
      const int64_t row = sequence * shape.steps + step;
      const bool goes_on = step + 1 < shape.steps && !shape.is_first[row + 1];
      return [=, *this](int64_t j) {
        const float* const k = kept + row * CellShape::kKept * n + j;
        const auto write = [&](int64_t gate, float of_input, float of_state) {
          const int64_t at = gate * n + j;
          input_gradient[row * shape.gate_values() + at] = of_input;
          recurrent_gradient[sequence * shape.gate_values() + at] = of_state;
          all_recurrent_gradient[row * shape.gate_values() + at] = of_state;
        };
        const auto both = [&](int64_t gate, float gradient) { write(gate, gradient, gradient); };
        const auto slope = [](float sigmoid) { return sigmoid * (1 - sigmoid); };
        float& carry = carried[sequence * n + j];
        const float later = goes_on ? carry : 0;
        float dh = output_gradient[row * n + j] + (goes_on ? through_weights[sequence * n + j] : 0);
        if (shape.is_lstm) {
          const float dc = later + dh * k[3 * n] * (1 - k[5 * n] * k[5 * n]);
          both(0, dc * k[2 * n] * slope(k[0]));
          both(1, dc * k[4 * n] * slope(k[n]));
          both(2, dc * k[0] * (1 - k[2 * n] * k[2 * n]));
          both(3, dh * k[5 * n] * slope(k[3 * n]));
          carry = dc * k[n];
          return;
        }
        dh += later;
        const float candidate = dh * (1 - k[n]) * (1 - k[2 * n] * k[2 * n]);
        both(0, candidate * k[3 * n] * slope(k[0]));
        both(1, dh * (k[4 * n] - k[2 * n]) * slope(k[n]));
        write(2, candidate, candidate * k[0]);
        carry = dh * k[n];
      };
    });
  }
};
ROLLPACK_KERNEL(CellBackward);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_KERNELS_MEMORY_CELL_H_
