// What the learner knows of a user's own network.
#ifndef ROLLPACK_LEARNER_USER_ENCODER_H_
#define ROLLPACK_LEARNER_USER_ENCODER_H_

#include <cstdint>
#include <string>
#include <vector>

namespace rollpack {

struct UserEncoder {
  // A parameter or a buffer, which the learner keeps among its flat weights.
  struct Array {
    std::string name;
    std::vector<int64_t> shape;
    bool trained = true;

    bool operator==(const Array&) const = default;
  };

  int64_t features = 0;  // The size of an output row.
  std::vector<Array> arrays = {};
  std::vector<float> initial_values = {};  // The arrays, end to end. Empty in a saved model.
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_USER_ENCODER_H_
