// Turns a policy's reply into each group's actions.
#ifndef ROLLPACK_SERVICE_INFERENCE_ACTION_SAMPLER_H_
#define ROLLPACK_SERVICE_INFERENCE_ACTION_SAMPLER_H_

#include <cstdint>
#include <memory>
#include <random>

#include <absl/status/status.h>

#include "rollpack/replay/random.h"
#include "rollpack/service/policy.h"
#include "service/inference/inference_job.h"

namespace rollpack {

// Single-threaded.
class ActionSampler {
 public:
  ActionSampler(EnvSpec spec, uint64_t seed)
      : spec_(std::move(spec)), uniform_{seed}, random_(seed) {}

  // Fails unless the reply's arrays are large enough for `rows` rows, and its extra fields are
  // those of the first reply.
  absl::Status Check(const Policy::Reply& reply, int64_t rows);
  // Fills `answer` from the reply's rows for `request`, which start at row `first`. Draws the
  // actions unless the policy has done so. Fails if these rows of the reply cannot be used.
  absl::Status FillAnswer(const Policy::Reply& reply, int64_t first, const PolicyRequest& request,
                          PolicyAnswer& answer);

 private:
  absl::Status FillDiscrete(const Policy::Reply& reply, int64_t first, const PolicyRequest& request,
                            PolicyAnswer& answer);
  absl::Status FillContinuous(const Policy::Reply& reply, int64_t first,
                              const PolicyRequest& request, PolicyAnswer& answer);
  void FillExtras(const Policy::Reply& reply, int64_t first, const PolicyRequest& request,
                  PolicyAnswer& answer) const;

  const EnvSpec spec_;
  Random uniform_;                            // For discrete actions.
  std::mt19937_64 random_;                    // For continuous actions.
  std::shared_ptr<const Spec> extra_fields_;  // The extra fields of the first reply.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INFERENCE_ACTION_SAMPLER_H_
