// The server's side of the actors' protocol: who is connected, and what each may send next.
#ifndef ROLLPACK_SERVICE_SERVER_ACTOR_SESSIONS_H_
#define ROLLPACK_SERVICE_SERVER_ACTOR_SESSIONS_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/schema/episode_sums.h"
#include "rollpack/service/server_options.h"
#include "service/inference/query_queue.h"
#include "service/recording/open_decisions.h"
#include "service/recording/recording_queue.h"
#include "service/server/actor_directory.h"
#include "service/server/router.h"
#include "service/server/stream_numbers.h"

namespace rollpack {

// A session lasts as long as its connection and has its own streams, so a restarted actor's steps
// never continue the streams of its earlier session. A peer's mistake ends its session and nothing
// else. Single-threaded.
class ActorSessions {
 public:
  // Where Acts go next.
  struct Queues {
    RecordingQueue steps;
    QueryQueue queries;
    QueryQueue evaluation;  // The queries of sessions that evaluate.
  };

  // The arguments must outlive this object.
  ActorSessions(const ServerOptions& options, Router& router, Queues& queues,
                ActorDirectory& directory, size_t socket_thread);

  // An error means that the peer made a mistake, and the caller should refuse the peer.
  absl::Status Handle(const std::string& peer, const Message& message);
  void End(const std::string& peer, const std::string& why);
  // Sends the job's answer, unless its session has ended. The group may then send its next Act. As
  // with Handle, the caller should refuse the peer on an error.
  absl::Status Reply(const InferenceJob& job);
  // Pings every peer, and ends the sessions of those that are gone or silent. If an actor has not
  // begun its evaluation within the peer timeout, the evaluation is reassigned. If this thread has
  // too many of the actors, one of them is made to join anew.
  void CheckPeers();
  // Closes every group and sends each peer the final message. A peer that is expected to reply with
  // Goodbye keeps its session until End.
  void Finish(const Message& final_message);

  // Requests an evaluation, which replaces any evaluation in progress.
  Evaluate WantEvaluation(int64_t episodes, int64_t max_steps);
  // Assigns the requested evaluation to an actor, unless an actor has it already.
  void AssignEvaluation();
  std::optional<Report> TakeReport() { return std::exchange(report_, std::nullopt); }

  // The episodes that ended since the last call, or the latest 65,536 of them.
  std::vector<Episode> TakeEpisodes();

  const std::optional<EnvSpec>& spec() const { return spec_; }
  int64_t size() const { return std::ssize(sessions_); }
  int64_t actors() const;  // Sessions that step environments.

 private:
  using Clock = std::chrono::steady_clock;
  // Environments of one actor that travel in one message. A session's queries are one more group.
  struct Group {
    // The protocol's state. A group has one Act in flight at most.
    uint64_t next_sequence = 0;
    bool awaits_answer = false;
    // Each Act is read into these two, which recording and inference then read.
    CompletedSteps steps = {};
    std::shared_ptr<InferenceJob> job = nullptr;
    EpisodeSums episodes = {};
    OpenDecisions decisions = {};
  };

  struct Session {
    Clock::time_point last_heard;
    Hello hello;
    int64_t seed_number = 0;                      // How many actors had their seed earlier.
    int64_t number = 0;                           // The actor's number in the log.
    std::vector<Group> groups = {};               // Never grows after Declare.
    std::optional<Group> queries = std::nullopt;  // Empty before Declare.
    std::vector<int64_t> query_streams = {};      // Only an evaluation has any.
    // When the actor last failed to begin an evaluation in time.
    Clock::time_point last_missed_evaluation = {};
  };

  absl::Status OnHello(const std::string& peer, const Hello& hello);
  absl::Status OnDeclare(const std::string& peer, Session& session, const Declare& declare);
  absl::Status OnAct(Session& session, const Act& act);
  absl::Status OnReport(const std::string& peer, const Session& session, const Report& report);
  void MoveAnActorIfOverloaded();
  void Forward(const Session& session, Group& group, const Act& act);
  void SendAnswer(const Group& group);
  void Send(const std::string& peer, const Message& message);

  const ServerOptions& options_;
  Router& router_;
  Queues& queues_;
  ActorDirectory& directory_;
  const size_t socket_thread_;
  std::optional<EnvSpec> spec_;  // The directory's, once a peer has come.
  ActorLoad load_;
  int overloaded_checks_ = 0;  // In a row.
  std::unordered_map<std::string, Session> sessions_;
  Evaluate requested_evaluation_;  // `episodes` is 0 if no evaluation is requested.
  // The actor that was asked to evaluate or, once the actor has opened a session for the
  // evaluation, that session's peer.
  std::optional<std::string> evaluator_;
  Clock::time_point evaluation_assigned_at_;
  std::optional<Report> report_;
  // The actors' seeds do not depend on when evaluations happen.
  std::mt19937_64 seeds_;
  std::mt19937_64 evaluation_seeds_;
  int64_t seeds_given_ = 0;
  StreamNumbers evaluation_streams_;
  std::deque<Episode> episodes_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_ACTOR_SESSIONS_H_
