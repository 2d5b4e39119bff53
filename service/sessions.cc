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

Refusal::Reason ReasonFor(const absl::Status& why) {
  if (absl::IsFailedPrecondition(why)) return Refusal::Reason::kIncompatible;
  if (absl::IsNotFound(why)) return Refusal::Reason::kNoSession;
  return Refusal::Reason::kBadMessage;
}

}  // namespace

Sessions::Sessions(const ServerOptions& options, Router& router, Routes& routes)
    : options_(options),
      router_(router),
      routes_(routes),
      spec_(options.spec),
      seeds_(options.seed) {}

void Sessions::Handle(const Router::Incoming& incoming) {
  const std::string& peer = incoming.peer;
  if (incoming.message.ok() && std::holds_alternative<Goodbye>(*incoming.message)) {
    End(peer, "it finished");
  } else if (farewell_) {
    if (!sessions_.contains(peer)) router_.Send(peer, *farewell_);
  } else if (const absl::Status handled = incoming.message.ok() ? Dispatch(peer, *incoming.message)
                                                                : incoming.message.status();
             !handled.ok()) {
    Refuse(peer, handled);
  }
}

absl::Status Sessions::Dispatch(const std::string& peer, const Message& message) {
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
  return Invalid("only a server sends this kind of message");
}

absl::Status Sessions::OnHello(const std::string& peer, const Hello& hello) {
  End(peer, "it started again");
  if (size() >= kMaxPeers + (hello.evaluation == 0 ? 0 : 1)) {
    return absl::FailedPreconditionError(absl::StrCat("the limit is ", kMaxPeers, " actors"));
  }
  if (hello.evaluation != 0 && (hello.evaluation != wanted_.number || wanted_.episodes == 0)) {
    router_.Send(peer, Goodbye{});
    return absl::OkStatus();
  }
  if (hello.evaluation != 0) evaluator_ = peer;
  sessions_[peer] = {hello.evaluation == 0 ? next_number_++ : -1, Clock::now(), hello.evaluation};
  Send(peer, Welcome{options_.env, seeds_(), static_cast<uint32_t>(options_.envs),
                     static_cast<uint32_t>(options_.peer_timeout.count())});
  return absl::OkStatus();
}

absl::Status Sessions::OnDeclare(const std::string& peer, Session& session,
                                 const Declare& declare) {
  if (session.queries != nullptr) return Invalid("got a second Declare");
  if (spec_) {
    RETURN_IF_ERROR(
        Incompatible(About("its environment differs from the run's", spec_->Expect(declare.spec))));
  }
  Accept accept;
  for (int64_t left = options_.envs, groups = kGroupsPerActor; left > 0; --groups) {
    accept.group_sizes.push_back((left + groups - 1) / groups);
    left -= accept.group_sizes.back();
  }
  RETURN_IF_ERROR(Incompatible(CheckGroupFits(declare.spec, options_.envs)));
  spec_ = declare.spec;
  session.queries = std::make_shared<Group>();
  session.queries->peer = peer;
  session.queries->is_query = true;
  for (const uint32_t envs : accept.group_sizes) {
    if (session.evaluation != 0) break;
    auto group = std::make_shared<Group>();
    group->peer = peer;
    group->index = session.groups.size();
    for (uint32_t i = 0; i < envs; ++i) group->streams.push_back(next_stream_++);
    group->episodes.resize(envs);
    session.groups.push_back(std::move(group));
  }
  if (session.evaluation == 0) options_.log(absl::StrCat("actor ", session.number, " joined"));
  Send(peer, accept);
  return absl::OkStatus();
}

absl::Status Sessions::OnAct(Session& session, const Act& act) {
  if (session.queries == nullptr || (!act.query && act.group >= session.groups.size())) {
    return Invalid("group ", act.group, " was not granted");
  }
  const std::shared_ptr<Group>& group = act.query ? session.queries : session.groups[act.group];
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
  (session.evaluation != 0 ? routes_.evaluation : routes_.queries).Submit(group);
  return absl::OkStatus();
}

absl::Status Sessions::OnReport(const std::string& peer, const Session& session,
                                const Report& report) {
  if (session.evaluation == 0) return Invalid("got a Report that was not asked for");
  if (session.evaluation == wanted_.number && wanted_.episodes > 0) {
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

void Sessions::WantEvaluation(int64_t episodes) {
  wanted_ = {wanted_.number + 1, static_cast<uint32_t>(episodes)};
  evaluator_.reset();
  report_.reset();
}

void Sessions::AssignEvaluation() {
  while (wanted_.episodes > 0 && !evaluator_) {
    const auto able = std::ranges::find_if(
        sessions_, [](const auto& entry) { return !entry.second.groups.empty(); });
    if (able == sessions_.end()) return;
    ++wanted_.number;  // Whoever was asked before is no longer heard.
    const std::string peer = *(evaluator_ = able->first);
    Send(peer, wanted_);
  }
}

int64_t Sessions::actors() const {
  return std::ranges::count_if(sessions_,
                               [](const auto& entry) { return entry.second.evaluation == 0; });
}

void Sessions::Reply(Group& group) {
  if (group.closed) return;
  if (!group.answered.ok()) {
    Refuse(group.peer, group.answered);
    return;
  }
  group.has_credit = true;
  Send(group.peer, Actions{group.index, group.next_sequence++, group.policy_version, group.actions,
                           group.action_probs, group.sample_probs, group.values, group.is_query});
}

void Sessions::CheckPeers() {
  const Clock::time_point oldest = Clock::now() - options_.peer_timeout;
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

void Sessions::Finish(const absl::Status& outcome) {
  farewell_ =
      outcome.ok() ? Message(Goodbye{}) : Refusal{Refusal::Reason::kFailed, MessageOf(outcome)};
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    for (const std::shared_ptr<Group>& group : next->second.groups)
      routes_.intake.Close(*group, "stopped");
    next->second.groups.clear();
    const bool will_answer = router_.Send(next->first, *farewell_) && outcome.ok();
    next = will_answer ? std::next(next) : sessions_.erase(next);
  }
}

void Sessions::Send(const std::string& peer, const Message& message) {
  if (!router_.Send(peer, message)) End(peer, "it is gone, or has stopped reading");
}

void Sessions::Refuse(const std::string& peer, const absl::Status& why) {
  constexpr int64_t kMostLogged = 100;  // A stranger must not fill the disk.
  router_.Send(peer, Refusal{ReasonFor(why), MessageOf(why)});
  if (++refused_messages_ <= kMostLogged) options_.log("refused a peer: " + MessageOf(why));
  End(peer, "it was refused");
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
