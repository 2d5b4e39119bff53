// What the ranks of a run agree on before they train. Every rank calls each function.
#ifndef ROLLPACK_LEARNER_RANKS_RANK_SETUP_H_
#define ROLLPACK_LEARNER_RANKS_RANK_SETUP_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/checkpoint/checkpoint.h"
#include "learner/training/learner.h"
#include "rollpack/learner/rank_group.h"
#include "rollpack/service/server.h"

namespace rollpack {

// Fails, naming the key, if two ranks differ in more than their devices and threads.
absl::Status CheckRanksAgree(const Config& config, RankGroup& ranks);

// The configuration by which a rank opens its devices: with its own GPU, and its share of the
// cores.
Config ForOwnDevice(Config config, const RankPlace& place);

// Returns rank 0's checkpoint, so that no other rank need be able to read the run's folder.
absl::StatusOr<std::optional<Checkpoint>> ShareCheckpoint(std::optional<Checkpoint> own,
                                                          RankGroup& ranks);
// Gives every learner the state of rank 0's. Two machines may round their first weights
// differently.
absl::Status ShareWeights(Learner& learner, RankGroup& ranks);

// Returns the address at which actors reach each rank, or nothing unless they are to be spread.
absl::StatusOr<std::vector<std::string>> ShareAddresses(const Server& server, RankGroup& ranks);

// Waits until an actor has declared its spec to any rank, and makes every server expect that spec.
absl::StatusOr<EnvSpec> AwaitSpec(Server& server, RankGroup& ranks,
                                  const std::vector<std::string>& addresses,
                                  const std::function<absl::Status()>& interruption);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RANKS_RANK_SETUP_H_
