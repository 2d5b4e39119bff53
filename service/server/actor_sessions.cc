#include "service/server/actor_sessions.h"

#include <algorithm>
#include <utility>

#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

absl::Status Incompatible(const absl::Status& why) {
  return why.ok() ? why : absl::FailedPreconditionError(why.message());
}

bool Trains(const Hello& hello) { return hello.evaluation == 0 && !hello.queries_only; }

}  // namespace

ActorSessions::ActorSessions(const ServerOptions& options, Router& router, Queues& queues,
                             ActorDirectory& directory, size_t socket_thread)
    : options_(options),
      router_(router),
      queues_(queues),
      directory_(directory),
      socket_thread_(socket_thread),
      spec_(options.spec),
      seeds_(options.seed ^ socket_thread << 48),
      evaluation_seeds_(~options.seed) {
  if (options.lockstep_actors > 0)
    queues.steps.UseLockstep(options.lockstep_actors * std::ssize(GroupSizes(options.envs)));
}

absl::Status ActorSessions::Handle(const std::string& peer, const Message& message) {
  if (const auto* hello = std::get_if<Hello>(&message)) return OnHello(peer, *hello);
  const auto found = sessions_.find(peer);
  if (found == sessions_.end()) return absl::NotFoundError("no session; say Hello first");
  Session& session = found->second;
  session.last_heard = Clock::now();
  if (const auto* act = std::get_if<Act>(&message)) return OnAct(session, *act);
  if (const auto* declare = std::get_if<Declare>(&message)) {
    return OnDeclare(peer, session, *declare);
  }
  if (const auto* report = std::get_if<Report>(&message)) return OnReport(peer, session, *report);
  if (std::holds_alternative<Ping>(message)) return absl::OkStatus();
  return Invalid("an actor does not send this kind of message");
}

absl::Status ActorSessions::OnHello(const std::string& peer, const Hello& hello) {
  End(peer, "it started again");
  if (!options_.has_policy) {
    return absl::FailedPreconditionError("it has a buffer and no policy, so it answers no actors");
  }
  if (size() >= kMaxPeers + (hello.evaluation == 0 ? 0 : 1)) {
    return absl::FailedPreconditionError(absl::StrCat("the limit is ", kMaxPeers, " actors"));
  }
  if (hello.evaluation != 0 &&
      (hello.evaluation != requested_evaluation_.number || requested_evaluation_.episodes == 0)) {
    router_.Send(peer, Goodbye{});
    return absl::OkStatus();
  }
  if (Trains(hello)) {
    if (std::optional<Welcome> elsewhere = directory_.Redirect(socket_thread_, hello)) {
      elsewhere->envs = static_cast<uint32_t>(options_.envs);
      elsewhere->timeout_ms = static_cast<uint32_t>(options_.peer_timeout.count());
      router_.Send(peer, *elsewhere);
      return absl::OkStatus();
    }
    directory_.SetLoad(socket_thread_, load_ = {load_.actors + 1, load_.arrivals + 1});
  }
  if (!spec_) spec_ = directory_.spec();
  if (hello.evaluation != 0) evaluator_ = peer;
  sessions_[peer] = {Clock::now(), hello, seeds_given_++};
  const uint64_t seed = hello.evaluation != 0 ? evaluation_seeds_() : seeds_();
  Send(peer, Welcome{options_.env, seed, static_cast<uint32_t>(options_.envs),
                     static_cast<uint32_t>(options_.peer_timeout.count()), options_.flat, spec_});
  return absl::OkStatus();
}

absl::Status ActorSessions::OnDeclare(const std::string& peer, Session& session,
                                      const Declare& declare) {
  if (session.queries) return Invalid("got a second Declare");
  const auto fits_the_run = [](const absl::Status& same) {
    return Incompatible(About("its environment differs from the run's", same));
  };
  if (!spec_) spec_ = directory_.spec();
  if (spec_) RETURN_IF_ERROR(fits_the_run(spec_->Expect(declare.spec)));
  if (!spec_ && session.hello.queries_only && !options_.env.empty()) {
    return absl::FailedPreconditionError("the first actor decides the fields, and none has come");
  }
  Accept accept = {GroupSizes(options_.envs)};
  RETURN_IF_ERROR(Incompatible(CheckGroupFits(declare.spec, options_.envs)));
  if (options_.flat && !declare.spec.observation.Find(fields::kObs)) {
    return Incompatible(FieldError(fields::kObs, "is missing, and the policy reads one array"));
  }
  RETURN_IF_ERROR(fits_the_run(directory_.Expect(declare.spec)));
  if (!spec_) spec_ = directory_.spec();
  session.queries = {.job = std::make_shared<InferenceJob>(
                         InferenceJob{peer, 0, 0, socket_thread_, {.is_query = true}})};
  if (session.hello.evaluation != 0) {
    evaluation_streams_.Assign(session.queries->job, options_.envs * spec_->agents);
    session.query_streams = session.queries->job->request.streams;
  }
  for (const uint32_t envs : accept.group_sizes) {
    if (session.hello.evaluation != 0 || session.hello.queries_only) break;
    const auto index = static_cast<uint32_t>(session.groups.size());
    Group& group = session.groups.emplace_back();
    group.job = std::make_shared<InferenceJob>(
        InferenceJob{peer, index, session.seed_number, socket_thread_});
    group.steps.streams = directory_.AssignStreams(group.job, envs * spec_->agents);
  }
  if (!session.groups.empty()) {
    session.number = directory_.NextActorNumber();
    options_.log(absl::StrCat("actor ", session.number, " joined"));
  }
  router_.OfferLocalSocket(peer, accept);
  Send(peer, accept);
  return absl::OkStatus();
}

absl::Status ActorSessions::OnAct(Session& session, const Act& act) {
  if (!session.queries || (!act.query && act.group >= session.groups.size())) {
    return Invalid("group ", act.group, " was not granted");
  }
  Group& group = act.query ? *session.queries : session.groups[act.group];
  // A repeated Act gets the same answer again. If that answer is still pending, the repeat is
  // ignored.
  if (!group.awaits_answer && group.next_sequence > 0 && act.sequence == group.next_sequence - 1) {
    SendAnswer(group);
    return absl::OkStatus();
  }
  if (group.awaits_answer && act.sequence == group.next_sequence) return absl::OkStatus();
  if (group.awaits_answer) return Invalid("group ", act.group, " already has an Act in flight");
  if (act.sequence != group.next_sequence) {
    return Invalid("group ", act.group, ": got sequence ", act.sequence, ", expected ",
                   group.next_sequence);
  }
  RETURN_IF_ERROR(
      CheckAct(act, *spec_, act.query ? options_.envs * spec_->agents : group.steps.envs()));
  if (options_.policy_has_memory && session.hello.evaluation != 0 && act.first.empty()) {
    return absl::FailedPreconditionError(
        "its evaluation cannot follow a policy with memory; upgrade rollpack");
  }
  group.awaits_answer = true;
  Forward(session, group, act);
  return absl::OkStatus();
}

void ActorSessions::Forward(const Session& session, Group& group, const Act& act) {
  if (act.query) {
    ReadQuery(act, std::ssize(act.observations) / spec_->observation.row_bytes(),
              session.query_streams, group.job->request);
    (session.hello.evaluation != 0 ? queues_.evaluation : queues_.queries).Submit(group.job);
    return;
  }
  if (queues_.steps.stopped()) return;
  group.episodes.Follow(*spec_, act, [&](int64_t /*env*/, Episode episode) {
    constexpr size_t kMaxKeptEpisodes = 1 << 16;
    episodes_.push_back(std::move(episode));
    if (episodes_.size() > kMaxKeptEpisodes) episodes_.pop_front();
  });
  group.decisions.Restore(*group.job, !act.waiting.empty());
  ReadAct(act, group.steps, group.job->request);
  queues_.steps.Push(group.steps, group.job);
}

std::vector<Episode> ActorSessions::TakeEpisodes() {
  std::vector<Episode> taken(episodes_.begin(), episodes_.end());
  episodes_.clear();
  return taken;
}

absl::Status ActorSessions::OnReport(const std::string& peer, const Session& session,
                                     const Report& report) {
  if (session.hello.evaluation == 0) return Invalid("got a Report that was not asked for");
  if (session.hello.evaluation == requested_evaluation_.number &&
      requested_evaluation_.episodes > 0) {
    if (!report.exploitability && report.returns.size() != requested_evaluation_.episodes) {
      return Invalid("got ", report.returns.size(), " episodes, expected ",
                     requested_evaluation_.episodes);
    }
    report_ = report;
    requested_evaluation_.episodes = 0;
  }
  router_.Send(peer, Goodbye{});
  End(peer, "it finished");
  return absl::OkStatus();
}

Evaluate ActorSessions::WantEvaluation(int64_t episodes, int64_t max_steps) {
  requested_evaluation_ = {requested_evaluation_.number + 1, static_cast<uint32_t>(episodes),
                           static_cast<uint64_t>(max_steps), options_.lockstep_actors > 0};
  evaluator_.reset();
  report_.reset();
  return requested_evaluation_;
}

void ActorSessions::AssignEvaluation() {
  while (requested_evaluation_.episodes > 0 && !evaluator_) {
    const auto candidate = std::ranges::min_element(sessions_, {}, [](const auto& entry) {
      return std::pair{entry.second.groups.empty(), entry.second.last_missed_evaluation};
    });
    if (candidate == sessions_.end() || candidate->second.groups.empty()) return;
    evaluation_assigned_at_ = Clock::now();
    // A new number makes the server ignore any actor that was asked earlier.
    ++requested_evaluation_.number;
    const std::string peer = *(evaluator_ = candidate->first);
    Send(peer, requested_evaluation_);
  }
}

int64_t ActorSessions::actors() const {
  return std::ranges::count_if(sessions_,
                               [](const auto& entry) { return !entry.second.groups.empty(); });
}

absl::Status ActorSessions::Reply(const InferenceJob& job) {
  const auto found = sessions_.find(job.peer);
  if (found == sessions_.end()) return absl::OkStatus();
  std::vector<Group>& groups = found->second.groups;
  std::optional<Group>& queries = found->second.queries;
  if (job.request.is_query ? !queries : job.group_index >= groups.size()) return absl::OkStatus();
  Group& group = job.request.is_query ? *queries : groups[job.group_index];
  if (group.job.get() != &job) return absl::OkStatus();  // The peer has started a new session.

  RETURN_IF_ERROR(job.answer.status);
  group.awaits_answer = false;
  ++group.next_sequence;
  SendAnswer(group);
  return absl::OkStatus();
}

void ActorSessions::SendAnswer(const Group& group) {
  const std::shared_ptr<const InferenceJob> job = group.job;  // A failed Send destroys the group.
  const PolicyAnswer& answer = job->answer;
  Actions reply = {job->group_index, group.next_sequence - 1, answer.policy_version,
                   answer.actions,   answer.action_probs,     answer.sample_probs,
                   answer.values,    job->request.is_query};
  if (job->request.is_query) {
    reply.extra_fields = *answer.extra_fields;
    reply.extras = answer.extras;
  }
  Send(job->peer, reply);
}

void ActorSessions::CheckPeers() {
  const Clock::time_point oldest = Clock::now() - options_.peer_timeout;
  // An actor whose environment hangs still pings, so beginning an evaluation has its own deadline.
  const auto asked = evaluator_ ? sessions_.find(*evaluator_) : sessions_.end();
  if (asked != sessions_.end() && asked->second.hello.evaluation == 0 &&
      evaluation_assigned_at_ < oldest) {
    asked->second.last_missed_evaluation = Clock::now();
    evaluator_.reset();
  }
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const std::string peer = next->first;
    const bool silent = next->second.last_heard < oldest;
    ++next;
    if (silent) {
      End(peer, "it was silent for too long");
    } else {
      Send(peer, Ping{});
    }
  }
  MoveAnActorIfOverloaded();
}

void ActorSessions::MoveAnActorIfOverloaded() {
  // A move loses the actor's unfinished episodes, so a load that evens out by itself gets time to.
  constexpr int kChecksBeforeAMove = 3;
  const auto movable = std::ranges::find_if(sessions_, [&](const auto& entry) {
    return !entry.second.groups.empty() &&
           directory_.ShouldMove(socket_thread_, entry.second.hello);
  });
  overloaded_checks_ = movable == sessions_.end() ? 0 : overloaded_checks_ + 1;
  if (overloaded_checks_ < kChecksBeforeAMove) return;
  overloaded_checks_ = 0;
  const std::string peer = movable->first;
  router_.Send(peer, Refusal{Refusal::Reason::kNoSession, "say Hello again, to be redirected"});
  End(peer, "it is needed elsewhere");
}

void ActorSessions::Finish(const Message& final_message) {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    for (const Group& group : next->second.groups) {
      queues_.steps.Cancel(*group.job, "stopped");
      queues_.steps.CloseStreams(group.steps.streams);
    }
    next->second.groups.clear();
    const bool will_answer =
        router_.Send(next->first, final_message) && std::holds_alternative<Goodbye>(final_message);
    next = will_answer ? std::next(next) : sessions_.erase(next);
  }
}

void ActorSessions::Send(const std::string& peer, const Message& message) {
  if (!router_.Send(peer, message)) End(peer, "it is gone, or has stopped reading");
}

void ActorSessions::End(const std::string& peer, const std::string& why) {
  const auto ended = sessions_.extract(peer);
  router_.WithdrawLocalSocket(peer);
  if (evaluator_ == peer) evaluator_.reset();
  if (ended.empty()) return;
  if (Trains(ended.mapped().hello))
    directory_.SetLoad(socket_thread_, load_ = {load_.actors - 1, load_.arrivals});
  if (ended.mapped().groups.empty()) return;
  for (const Group& group : ended.mapped().groups) {
    queues_.steps.Cancel(*group.job, "actor_left");
    queues_.steps.CloseStreams(group.steps.streams);
  }
  options_.log(absl::StrCat("actor ", ended.mapped().number, " left: ", why));
}

}  // namespace rollpack
