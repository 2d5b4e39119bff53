// The units in which a Gaussian policy works.
#ifndef ROLLPACK_LEARNER_NETWORK_ACTION_SCALE_H_
#define ROLLPACK_LEARNER_NETWORK_ACTION_SCALE_H_

#include <algorithm>
#include <vector>

#include "rollpack/env_spec.h"
#include "rollpack/learner/model.h"

namespace rollpack {

// The environment's action is centre + scale x the network's, so that the bounds are -1 and 1 to
// the network, whatever they are to the environment. rollpack/_network/heads.py has the same rule.
struct ActionScale {
  static constexpr float kUnbounded = 1e30F;  // Some spaces give float32's limits for infinity.

  std::vector<float> centre;
  std::vector<float> scale;

  bool changes_actions = false;

  static ActionScale For(const Model& policy, const EnvSpec& env) {
    ActionScale own;
    for (size_t i = 0; i < env.low.size(); ++i) {
      const float low = env.low[i];
      const float high = env.high[i];
      const bool is_choice = env.is_composite() && env.choices[i] > 0;
      const bool is_bounded = !is_choice && -kUnbounded < low && low < high && high < kUnbounded;
      if (!policy.fits_spaces) {
        own.centre.push_back(0);
        own.scale.push_back(1);
        continue;
      }
      own.centre.push_back(is_bounded ? low / 2 + high / 2 : std::clamp(0.0F, low, high));
      own.scale.push_back(is_bounded ? high / 2 - low / 2 : 1);
      own.changes_actions = own.changes_actions || own.centre[i] != 0 || own.scale[i] != 1;
    }
    return own;
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_ACTION_SCALE_H_
