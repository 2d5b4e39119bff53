// The server's side of the actors' protocol: who is connected, and what each may send next.
#ifndef ROLLPACK_SERVICE_SESSIONS_H_
#define ROLLPACK_SERVICE_SESSIONS_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "service/intake.h"
#include "service/queries.h"
#include "service/router.h"
#include "service/server_options.h"
#include "service/streams.h"

namespace rollpack {

// A session lasts as long as its connection, and has streams of its own, so the steps of a
// restarted actor never join its old ones. A peer's mistake ends its session and nothing else.
// Single-threaded.
class Sessions {
 public:
  // Where Acts go.
  struct Routes {
    Intake intake;
    Queries queries;
    Queries evaluation;  // The queries of sessions that evaluate.
  };

  // All three must outlive it.
  Sessions(const ServerOptions& options, Router& router, Routes& routes);

  // An error is the peer's mistake, for which the caller refuses it.
  absl::Status Handle(const std::string& peer, const Message& message);
  void End(const std::string& peer, const std::string& why);
  // Sends the group's answer, which returns its credit. Its error is as above.
  absl::Status Reply(Group& group);
  // Pings every peer, and ends the sessions of those that are gone or silent. An actor that has
  // not begun its evaluation in that time loses it to another.
  void CheckPeers();
  // Closes every group and tells the peers how the run ended. Those that will answer stay until
  // End.
  void Finish(const Message& farewell);

  // Takes the place of any evaluation that is under way.
  void WantEvaluation(int64_t episodes, int64_t max_steps);
  // Asks an actor for the evaluation that is wanted, unless one is at it.
  void AssignEvaluation();
  std::optional<Report> TakeReport() { return std::exchange(report_, std::nullopt); }

  const std::optional<EnvSpec>& spec() const { return spec_; }
  int64_t size() const { return std::ssize(sessions_); }
  int64_t actors() const;  // Sessions that step environments.

 private:
  using Clock = std::chrono::steady_clock;
  struct Session {
    Clock::time_point last_heard;
    Hello hello;
    int64_t number = 0;  // Of an actor, in the log.
    std::vector<std::shared_ptr<Group>> groups = {};
    std::shared_ptr<Group> queries = nullptr;  // Null before Declare.
    Clock::time_point last_ignored = {};       // When it last let an Evaluate run out.
  };

  absl::Status OnHello(const std::string& peer, const Hello& hello);
  absl::Status OnDeclare(const std::string& peer, Session& session, const Declare& declare);
  absl::Status OnAct(Session& session, const Act& act);
  absl::Status OnReport(const std::string& peer, const Session& session, const Report& report);
  void SendAnswer(const Group& group);
  void Send(const std::string& peer, const Message& message);

  const ServerOptions& options_;
  Router& router_;
  Routes& routes_;
  std::optional<EnvSpec> spec_;
  std::unordered_map<std::string, Session> sessions_;
  Evaluate wanted_;                       // No episodes if none is.
  std::optional<std::string> evaluator_;  // The peer that was asked, and then its second session.
  Clock::time_point asked_at_;
  std::optional<Report> report_;
  std::mt19937_64 seeds_;
  int64_t next_number_ = 0;
  Streams streams_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SESSIONS_H_
