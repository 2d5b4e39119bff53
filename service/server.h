// Answers actors from a policy, records their steps in a replay buffer, and serves its clients.
#ifndef ROLLPACK_SERVICE_SERVER_H_
#define ROLLPACK_SERVICE_SERVER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"
#include "schema/messages.h"
#include "service/group.h"
#include "service/latencies.h"
#include "service/policy.h"
#include "service/server_options.h"

namespace rollpack {

// Runs a thread that owns the socket, and one for each policy. No method but Stop waits, and all
// but Stop may be called from several threads at once.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Listen(ServerOptions options);
  ~Server();

  const std::string& address() const;
  // Empty until an actor has declared one.
  std::optional<EnvSpec> spec() const;

  // Until this is called, peers wait. `policy` is null unless the options say that there is one.
  // Both arguments must live until Stop. The buffer's fields must suit a Recorder.
  void Start(ReplayBuffer& buffer, Policy* policy);
  // Actors are answered only while the buffer has completed fewer windows than this, in all.
  void SetWindowBudget(int64_t windows);
  // The episodes that ended since the last call.
  std::vector<Episode> TakeEpisodes();
  // Since the last call: from when the policy was given an Act to when its answer was sent.
  Latencies TakeLatencies();

  // While it is paused the server leaves the buffer alone, so it stays in touch with the actors
  // however long the buffer is locked.
  void SetPaused(bool paused);
  // Discards the steps that are held. Actors then wait for the end, and can still evaluate.
  void StopRecording();

  // Names the policy that answers evaluations, on a thread of its own. Needs spec(), and `policy`
  // must live until Stop.
  absl::Status StartEvaluator(Policy& policy);
  // Has an actor score that policy, beside its usual work, and another if it leaves. Takes the
  // place of any evaluation that is under way. Episodes are cut at `max_steps`, unless that is 0.
  void Evaluate(int64_t episodes, int64_t max_steps = 0);
  // The latest evaluation's result, once.
  std::optional<Report> TakeReport();

  // Tells the actors how the run ended, waits a second at most for them, and joins the threads.
  // With `may_return` they wait for another server at this address.
  void Stop(const absl::Status& outcome = absl::OkStatus(), bool may_return = false);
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
