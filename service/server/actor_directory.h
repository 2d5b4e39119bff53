// What the socket threads of a server share about its actors: their spec, their numbers, and where
// each should be served.
#ifndef ROLLPACK_SERVICE_SERVER_ACTOR_DIRECTORY_H_
#define ROLLPACK_SERVICE_SERVER_ACTOR_DIRECTORY_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "service/server/actor_balancer.h"
#include "service/server/stream_numbers.h"

namespace rollpack {

// Thread-safe.
class ActorDirectory {
 public:
  ActorDirectory(std::optional<EnvSpec> spec, const std::vector<std::string>& thread_addresses);

  std::optional<EnvSpec> spec() const;
  // Makes this the server's spec if it has none. Fails if it has another.
  absl::Status Expect(const EnvSpec& spec);
  // As StreamNumbers::Assign.
  std::vector<int64_t> AssignStreams(const std::shared_ptr<InferenceJob>& job, int64_t envs);
  int64_t NextActorNumber();

  // As Server::SetRanks.
  void SetRanks(const std::vector<RankAddress>& ranks, size_t own_rank);
  void SetLoad(size_t thread, const ActorLoad& load);
  ActorLoad load() const;
  // For an actor's Hello at one of the threads. Returns the Welcome that sends the actor elsewhere,
  // or nothing if that thread should serve it.
  std::optional<Welcome> Redirect(size_t thread, const Hello& hello);
  // Whether this actor would be better served elsewhere, and would be sent there if it came anew.
  bool ShouldMove(size_t thread, const Hello& hello);

 private:
  // The bits of a ticket.
  static constexpr uint8_t kRankIsChosen = 1;
  static constexpr uint8_t kThreadIsChosen = 2;

  mutable std::mutex mutex_;  // Guards all below.
  std::optional<EnvSpec> spec_;
  StreamNumbers streams_;
  int64_t next_actor_number_ = 0;
  ActorBalancer threads_;
  ActorBalancer ranks_;  // Empty unless actors are spread over ranks.
  size_t own_rank_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_ACTOR_DIRECTORY_H_
