#include "service/server_loop.h"

#include <utility>

#include "schema/status.h"
#include "service/transport.h"

namespace rollpack {
namespace {

Refusal::Reason ReasonFor(const absl::Status& why) {
  if (absl::IsFailedPrecondition(why)) return Refusal::Reason::kIncompatible;
  if (absl::IsNotFound(why)) return Refusal::Reason::kNoSession;
  return Refusal::Reason::kBadMessage;
}

}  // namespace

Server::State::State(ServerOptions options, std::unique_ptr<Router> router)
    : options_(std::move(options)),
      router_(std::move(router)),
      sessions_(options_, *router_, routes_),
      clients_(options_, *router_),
      thread_([this] { Run(); }) {}

void Server::State::Run() {
  try {
    Serve();
    SayFarewell();
  } catch (const zmq::error_t& error) {
    const std::lock_guard lock(mutex_);
    health_ = absl::InternalError(absl::StrCat("ZeroMQ: ", error.what()));
    options_.on_failure();
  }
}

void Server::State::Serve() {
  const std::chrono::milliseconds interval = PingInterval(options_.peer_timeout);
  Clock::time_point next_check = Clock::now() + interval;
  std::unique_lock lock(mutex_);
  while (!farewell_) {
    ReceiveSome();
    if (inference_ == nullptr && policy_ != nullptr && sessions_.spec()) {
      inference_ = std::make_unique<Inference>(*sessions_.spec(), *policy_, ~options_.seed,
                                               [this] { router_->Wake(); });
      routes_.intake.Start(*sessions_.spec(), *buffer_, *inference_);
      routes_.queries.Start(*inference_);
    }
    SendAnswers();
    sessions_.AssignEvaluation();
    health_.Update(routes_.intake.Advance());
    const bool serves = buffer_ != nullptr && !paused_;
    if (serves) clients_.Advance(*buffer_);
    if (!health_.ok()) {
      farewell_ = Refusal{Refusal::Reason::kFailed, MessageOf(health_)};
      options_.on_failure();
      return;
    }
    const Clock::time_point now = Clock::now();
    if (now >= next_check) {
      // After a pause of our own, peers first get a turn to be heard.
      if (now < next_check + 2 * interval) {
        sessions_.CheckPeers();
        clients_.CheckPeers();
      }
      next_check = now + interval;
    }
    // The buffer does not say when it has room or rows, so what is held is offered every 1 ms.
    const bool polls = routes_.intake.waits_for_room() || (serves && clients_.waits());
    Wait(lock, polls ? std::chrono::milliseconds(1) : interval);
  }
}

void Server::State::Wait(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds timeout) {
  lock.unlock();
  const std::string stranger = router_->Wait(timeout);
  lock.lock();
  if (stranger.empty()) return;
  ++refused_keys_;
  LogRefusal("refused the unknown key " + stranger);
}

// Bounded, so that a flood of messages cannot hold back the replies.
void Server::State::ReceiveSome() {
  for (int i = 0; i < 64; ++i) {
    std::optional<Router::Incoming> incoming = router_->Receive();
    if (!incoming) return;
    if (const absl::Status handled = Handle(*incoming); !handled.ok())
      Refuse(incoming->peer, handled);
  }
}

absl::Status Server::State::Handle(Router::Incoming& incoming) {
  const std::string& peer = incoming.peer;
  if (incoming.message.ok() && std::holds_alternative<Goodbye>(*incoming.message)) {
    sessions_.End(peer, "it finished");
    clients_.End(peer, /*left=*/true);
    return absl::OkStatus();
  }
  if (finished_) {
    // A peer that waits for the next server must not be sent away again.
    const auto* goodbye = std::get_if<Goodbye>(&*farewell_);
    if (goodbye == nullptr || !goodbye->may_return) router_->Send(peer, *farewell_);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(incoming.message.status());
  if (clients_.Knows(peer) || std::holds_alternative<Join>(*incoming.message)) {
    return clients_.Handle(incoming);
  }
  return sessions_.Handle(peer, *incoming.message);
}

void Server::State::SendAnswers() {
  for (Inference* inference : {inference_.get(), evaluator_.get()}) {
    if (inference == nullptr) continue;
    health_.Update(inference->Collect(answered_));
    for (const std::shared_ptr<Group>& group : answered_) {
      if (const absl::Status sent = sessions_.Reply(*group); !sent.ok()) Refuse(group->peer, sent);
      if (inference == inference_.get()) latencies_.Add(Clock::now() - group->submitted);
    }
    answered_.clear();
  }
}

void Server::State::Refuse(const std::string& peer, const absl::Status& why) {
  router_->Send(peer, Refusal{ReasonFor(why), MessageOf(why)});
  ++refused_messages_;
  // Peers of an earlier server at this address have no session, and are about to join.
  if (!absl::IsNotFound(why)) LogRefusal("refused a peer: " + MessageOf(why));
  sessions_.End(peer, "it was refused");
  clients_.End(peer, /*left=*/false);
}

void Server::State::LogRefusal(const std::string& line) {
  constexpr int64_t kMostLogged = 100;  // A stranger must not fill the disk.
  if (++logged_refusals_ <= kMostLogged) options_.log(line);
}

void Server::State::SayFarewell() {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  std::unique_lock lock(mutex_);
  sessions_.Finish(*farewell_);
  clients_.Finish(*farewell_);
  if (buffer_ != nullptr && !paused_) clients_.Advance(*buffer_);
  finished_ = true;
  while (sessions_.size() > 0 && Clock::now() < deadline) {
    Wait(lock, std::chrono::milliseconds(50));
    ReceiveSome();
  }
}

}  // namespace rollpack
