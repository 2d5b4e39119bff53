#include "service/sessions.h"

#include <algorithm>
#include <utility>

#include "schema/checks.h"
#include "schema/status.h"

namespace rollpack {
namespace {

absl::Status Incompatible(const absl::Status& why) {
  return why.ok() ? why : absl::FailedPreconditionError(why.message());
}

}  // namespace

Sessions::Sessions(const ServerOptions& options, Router& router, Routes& routes)
    : options_(options),
      router_(router),
      routes_(routes),
      spec_(options.spec),
      seeds_(options.seed) {}

absl::Status Sessions::Handle(const std::string& peer, const Message& message) {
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

absl::Status Sessions::OnHello(const std::string& peer, const Hello& hello) {
  End(peer, "it started again");
  if (!options_.has_policy) {
    return absl::FailedPreconditionError("it has a buffer and no policy, so it answers no actors");
  }
  if (size() >= kMaxPeers + (hello.evaluation == 0 ? 0 : 1)) {
    return absl::FailedPreconditionError(absl::StrCat("the limit is ", kMaxPeers, " actors"));
  }
  if (hello.evaluation != 0 && (hello.evaluation != wanted_.number || wanted_.episodes == 0)) {
    router_.Send(peer, Goodbye{});
    return absl::OkStatus();
  }
  if (hello.evaluation != 0) evaluator_ = peer;
  sessions_[peer] = {Clock::now(), hello};
  Send(peer, Welcome{options_.env, seeds_(), static_cast<uint32_t>(options_.envs),
                     static_cast<uint32_t>(options_.peer_timeout.count()), options_.flat, spec_});
  return absl::OkStatus();
}

absl::Status Sessions::OnDeclare(const std::string& peer, Session& session,
                                 const Declare& declare) {
  if (session.queries != nullptr) return Invalid("got a second Declare");
  if (spec_) {
    RETURN_IF_ERROR(
        Incompatible(About("its environment differs from the run's", spec_->Expect(declare.spec))));
  }
  if (!spec_ && session.hello.queries_only && !options_.env.empty()) {
    return absl::FailedPreconditionError("the first actor decides the fields, and none has come");
  }
  Accept accept;
  for (int64_t left = options_.envs, groups = kGroupsPerActor; left > 0; --groups) {
    accept.group_sizes.push_back((left + groups - 1) / groups);
    left -= accept.group_sizes.back();
  }
  RETURN_IF_ERROR(Incompatible(CheckGroupFits(declare.spec, options_.envs)));
  if (options_.flat && !declare.spec.observation.Find(fields::kObs)) {
    return Incompatible(FieldError(fields::kObs, "is missing, and the policy reads one array"));
  }
  if (!spec_) spec_ = declare.spec;
  session.queries = std::make_shared<Group>();
  session.queries->peer = peer;
  session.queries->is_query = true;
  for (const uint32_t envs : accept.group_sizes) {
    if (session.hello.evaluation != 0 || session.hello.queries_only) break;
    auto group = std::make_shared<Group>();
    group->peer = peer;
    group->index = session.groups.size();
    streams_.Assign(group, envs);
    session.groups.push_back(std::move(group));
  }
  if (!session.groups.empty()) {
    session.number = next_number_++;
    options_.log(absl::StrCat("actor ", session.number, " joined"));
  }
  Send(peer, accept);
  return absl::OkStatus();
}

absl::Status Sessions::OnAct(Session& session, const Act& act) {
  if (session.queries == nullptr || (!act.query && act.group >= session.groups.size())) {
    return Invalid("group ", act.group, " was not granted");
  }
  const std::shared_ptr<Group>& group = act.query ? session.queries : session.groups[act.group];
  // An Act that comes again gets its answer again, or the one that is on its way.
  if (group->has_credit && group->next_sequence > 0 && act.sequence == group->next_sequence - 1) {
    SendAnswer(*std::shared_ptr(group));
    return absl::OkStatus();
  }
  if (!group->has_credit && act.sequence == group->next_sequence) return absl::OkStatus();
  if (!group->has_credit) return Invalid("group ", act.group, " already has an Act in flight");
  if (act.sequence != group->next_sequence) {
    return Invalid("group ", act.group, ": got sequence ", act.sequence, ", expected ",
                   group->next_sequence);
  }
  RETURN_IF_ERROR(CheckAct(act, *spec_, act.query ? options_.envs : group->envs()));
  group->has_credit = false;
  if (!act.query) {
    routes_.intake.Receive(group, act, *spec_);
    return absl::OkStatus();
  }
  group->observations.assign(act.observations.begin(), act.observations.end());
  group->streams.assign(act.observations.size() / spec_->observation.row_bytes(), -1);
  (session.hello.evaluation != 0 ? routes_.evaluation : routes_.queries).Submit(group);
  return absl::OkStatus();
}

absl::Status Sessions::OnReport(const std::string& peer, const Session& session,
                                const Report& report) {
  if (session.hello.evaluation == 0) return Invalid("got a Report that was not asked for");
  if (session.hello.evaluation == wanted_.number && wanted_.episodes > 0) {
    if (!report.exploitability && report.returns.size() != wanted_.episodes) {
      return Invalid("got ", report.returns.size(), " episodes, expected ", wanted_.episodes);
    }
    report_ = report;
    wanted_.episodes = 0;
  }
  router_.Send(peer, Goodbye{});
  End(peer, "it finished");
  return absl::OkStatus();
}

void Sessions::WantEvaluation(int64_t episodes, int64_t max_steps) {
  wanted_ = {wanted_.number + 1, static_cast<uint32_t>(episodes), static_cast<uint64_t>(max_steps)};
  evaluator_.reset();
  report_.reset();
}

void Sessions::AssignEvaluation() {
  while (wanted_.episodes > 0 && !evaluator_) {
    const auto able = std::ranges::min_element(sessions_, {}, [](const auto& entry) {
      return std::pair{entry.second.groups.empty(), entry.second.last_ignored};
    });
    if (able == sessions_.end() || able->second.groups.empty()) return;
    asked_at_ = Clock::now();
    ++wanted_.number;  // Whoever was asked before is no longer heard.
    const std::string peer = *(evaluator_ = able->first);
    Send(peer, wanted_);
  }
}

int64_t Sessions::actors() const {
  return std::ranges::count_if(sessions_,
                               [](const auto& entry) { return !entry.second.groups.empty(); });
}

absl::Status Sessions::Reply(Group& group) {
  if (group.closed) return absl::OkStatus();
  RETURN_IF_ERROR(group.answered);
  group.has_credit = true;
  ++group.next_sequence;
  SendAnswer(group);
  return absl::OkStatus();
}

void Sessions::SendAnswer(const Group& group) {
  Actions reply = {group.index,   group.next_sequence - 1, group.policy_version,
                   group.actions, group.action_probs,      group.sample_probs,
                   group.values,  group.is_query};
  if (group.is_query) {
    reply.extra_fields = *group.extra_fields;
    reply.extras = group.extras;
  }
  Send(group.peer, reply);
}

void Sessions::CheckPeers() {
  const Clock::time_point oldest = Clock::now() - options_.peer_timeout;
  // An actor whose environment hangs still pings.
  const auto asked = evaluator_ ? sessions_.find(*evaluator_) : sessions_.end();
  if (asked != sessions_.end() && asked->second.hello.evaluation == 0 && asked_at_ < oldest) {
    asked->second.last_ignored = Clock::now();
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
}

void Sessions::Finish(const Message& farewell) {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    for (const std::shared_ptr<Group>& group : next->second.groups)
      routes_.intake.Close(*group, "stopped");
    next->second.groups.clear();
    const bool will_answer =
        router_.Send(next->first, farewell) && std::holds_alternative<Goodbye>(farewell);
    next = will_answer ? std::next(next) : sessions_.erase(next);
  }
}

void Sessions::Send(const std::string& peer, const Message& message) {
  if (!router_.Send(peer, message)) End(peer, "it is gone, or has stopped reading");
}

void Sessions::End(const std::string& peer, const std::string& why) {
  const auto ended = sessions_.extract(peer);
  if (evaluator_ == peer) evaluator_.reset();
  if (ended.empty()) return;
  if (ended.mapped().queries != nullptr) ended.mapped().queries->closed = true;
  if (ended.mapped().groups.empty()) return;
  for (const std::shared_ptr<Group>& group : ended.mapped().groups) {
    routes_.intake.Close(*group, "actor_left");
    routes_.intake.CloseStreams(*group);
  }
  options_.log(absl::StrCat("actor ", ended.mapped().number, " left: ", why));
}

}  // namespace rollpack
