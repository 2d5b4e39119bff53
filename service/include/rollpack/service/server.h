// Answers actors from a policy, records their steps in a replay buffer, and serves its clients.
#ifndef ROLLPACK_SERVICE_SERVER_H_
#define ROLLPACK_SERVICE_SERVER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/replay_buffer.h"
#include "rollpack/schema/episode_sums.h"
#include "rollpack/schema/messages.h"
#include "rollpack/service/latencies.h"
#include "rollpack/service/policy.h"
#include "rollpack/service/server_options.h"

namespace rollpack {

// An address on the same host as `address`: a free port, or the ipc path with a suffix.
std::string NeighbouringAddress(const std::string& address, const std::string& suffix);

// Runs the socket threads, and one thread for each policy. Only Stop and AwaitRound
// block. Every other method may be called from several threads at once.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Listen(ServerOptions options);
  ~Server();

  const std::string& address() const;
  // The environment's spec. Empty until the options or an actor have declared it.
  std::optional<EnvSpec> spec() const;
  // Makes this the spec that actors must declare. Fails if the server has another.
  absl::Status Expect(const EnvSpec& spec);

  // Spreads actors over the servers of a run's ranks: rank 0 redirects each new actor to the rank
  // that has the fewest. Call it on every rank whenever loads may have changed. An empty list ends
  // that.
  void SetRanks(const std::vector<RankAddress>& ranks, size_t own_rank);
  ActorLoad load() const;

  // Until this is called, peers wait. `policy` is null unless the options say that there is one.
  // Both arguments must live until Stop. The buffer's fields must suit a Recorder.
  void Start(ReplayBuffer& buffer, Policy* policy);
  // Actors get actions only while the total number of windows that the buffer has completed is
  // below `windows`.
  void SetWindowBudget(int64_t windows);
  // With ServerOptions::lockstep_actors, allows one round: once every group has sent its Act, the
  // server records them all and answers them as one batch, in an order that never changes.
  // AwaitRound returns whether that round has ended.
  void AllowRound();
  bool AwaitRound(std::chrono::milliseconds timeout);
  // The episodes that ended since the last call.
  std::vector<Episode> TakeEpisodes();
  // The inference latencies since the last call. Each runs from when an Act was submitted to the
  // policy's thread until its answer was sent.
  Latencies TakeLatencies();

  // A paused server does not touch the buffer, so the server keeps its sessions alive however long
  // another thread holds the buffer's lock.
  void SetPaused(bool paused);
  // Discards the steps that are not stored yet. Actors then get no more actions and wait for the
  // run to end, but can still run evaluations.
  void StopRecording();

  // Starts a thread on which `policy` answers the queries of evaluations. Fails if spec() is empty.
  // `policy` must live until Stop.
  absl::Status StartEvaluator(Policy& policy);
  // Asks an actor to evaluate the policy given to StartEvaluator, alongside its usual work. If that
  // actor leaves, another is asked. Replaces any evaluation in progress. Episodes are cut off after
  // `max_steps` steps, unless `max_steps` is 0. Returns the request, which any process may take up.
  struct Evaluate Evaluate(int64_t episodes, int64_t max_steps = 0);
  // Returns the latest evaluation's result if it has arrived. Each result is returned only once.
  std::optional<Report> TakeReport();

  // Tells the actors how the run ended, waits a second at most for them, and joins the threads.
  // With `may_return`, the actors wait for another server at this address.
  void Stop(const absl::Status& outcome = absl::OkStatus(), bool may_return = false);
  // Not OK once the policy, the buffer or the socket has failed.
  absl::Status health() const;
  ServerStats stats() const;

 private:
  class State;
  explicit Server(std::unique_ptr<State> state);
  // Each calls `use` with a ServerLoop, under that loop's mutex.
  template <typename Use>
  void InEachLoop(Use use) const;
  template <typename Use>
  auto InFirstLoop(Use use) const;

  std::unique_ptr<State> state_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_H_
