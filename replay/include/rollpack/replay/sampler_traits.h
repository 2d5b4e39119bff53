// What other code may know about a kind of sampler.
#ifndef ROLLPACK_REPLAY_SAMPLER_TRAITS_H_
#define ROLLPACK_REPLAY_SAMPLER_TRAITS_H_

#include "rollpack/replay_options.h"

namespace rollpack {

// Whether the sampler is a queue, which delivers each window once. Other samplers draw a window any
// number of times. Call this during set-up to choose an implementation, not on every add or sample.
bool DeliversOnce(const SamplerOptions& sampler);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLER_TRAITS_H_
