// Answers actors from a policy, and records their steps in a replay buffer.
#ifndef ROLLPACK_SERVICE_SERVER_H_
#define ROLLPACK_SERVICE_SERVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"
#include "service/group.h"
#include "service/policy.h"
#include "service/server_options.h"

namespace rollpack {

// Runs two threads: the socket's owner, and inference. No method but Stop waits, and all but Stop
// may be called from several threads at once.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Listen(ServerOptions options);
  ~Server();

  const std::string& address() const;
  // Empty until an actor has declared one.
  std::optional<EnvSpec> spec() const;

  // Starts answering, once spec() is known. The buffer's spec must be RecordedSpec of it. Both
  // arguments must live until Stop.
  absl::Status Start(ReplayBuffer& buffer, Policy& policy);
  // Actors are answered only while the buffer has completed fewer windows than this, in all.
  void SetWindowBudget(int64_t windows);
  // The episodes that ended since the last call.
  std::vector<Episode> TakeEpisodes();

  // Ends recording, and scores the next `episodes` episodes that start.
  void StartEvaluation(int64_t episodes);
  // Empty until all of them have ended.
  std::optional<std::vector<Episode>> evaluation() const;

  // Tells the actors how the run ended, waits a second at most for them, and joins the threads.
  void Stop(const absl::Status& outcome = absl::OkStatus());
  // Not OK once the policy, the buffer or the socket has failed.
  absl::Status health() const;
  ServerStats stats() const;

 private:
  class State;
  explicit Server(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_H_
