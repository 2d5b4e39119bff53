// The JSON forms that checkpoints, metrics and the summary share.
#ifndef ROLLPACK_LEARNER_METRICS_JSON_H_
#define ROLLPACK_LEARNER_METRICS_JSON_H_

#include <nlohmann/json.hpp>

#include "learner/metrics/progress.h"

namespace rollpack {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ledger, received, stored, discarded, trained, pending, dropped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Progress, seconds, batches, batch_transfers, ledger)

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_JSON_H_
