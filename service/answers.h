// Turns a policy's reply into each group's actions.
#ifndef ROLLPACK_SERVICE_ANSWERS_H_
#define ROLLPACK_SERVICE_ANSWERS_H_

#include <cstdint>
#include <memory>
#include <random>

#include <absl/status/status.h>

#include "service/group.h"
#include "service/policy.h"

namespace rollpack {

// Single-threaded.
class Answers {
 public:
  Answers(EnvSpec spec, uint64_t seed) : spec_(std::move(spec)), random_(seed) {}

  // Whether the reply has all that so many rows need.
  absl::Status Check(const Policy::Reply& reply, int64_t rows);
  // Gives the group its share of that reply, from row `first` on. Fails if it cannot be used.
  absl::Status Give(const Policy::Reply& reply, int64_t first, Group& group);

 private:
  absl::Status GiveChoices(const Policy::Reply& reply, int64_t first, Group& group);
  absl::Status GiveValues(const Policy::Reply& reply, int64_t first, Group& group);
  void GiveExtras(const Policy::Reply& reply, int64_t first, Group& group) const;

  const EnvSpec spec_;
  std::mt19937_64 random_;
  std::shared_ptr<const Spec> extra_fields_;  // Those of the first reply.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_ANSWERS_H_
