#include "service/server/server_loop.h"

#include <pthread.h>

#include <array>
#include <utility>
#include <variant>

#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"
#include "service/transport/contexts.h"
#include "service/transport/transport.h"

namespace rollpack {
namespace {

Refusal::Reason ReasonFor(const absl::Status& why) {
  if (absl::IsFailedPrecondition(why)) return Refusal::Reason::kIncompatible;
  if (absl::IsNotFound(why)) return Refusal::Reason::kNoSession;
  return Refusal::Reason::kBadMessage;
}

}  // namespace

ServerLoop::ServerLoop(SharedByLoops& shared, size_t index)
    : shared_(shared),
      index_(index),
      options_(shared.options),
      router_(shared.routers[index].get()),
      sessions_(options_, *router_, queues_, shared.directory, index),
      clients_(options_, *router_),
      thread_([this] { Run(); }) {}

void ServerLoop::Run() {
  pthread_setname_np(pthread_self(), "socket");
  try {
    Serve();
    SendFinalMessage();
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    health_ = absl::InternalError(absl::StrCat("the server's thread failed: ", error.what()));
    options_.on_failure();
  }
}

void ServerLoop::Serve() {
  const std::chrono::milliseconds interval = PingInterval(options_.peer_timeout);
  Clock::time_point next_check = Clock::now() + interval;
  std::unique_lock lock(mutex_);
  while (!final_message_) {
    ReceiveSome();
    StartInferenceOnceReady();
    health_.Update(queues_.steps.Advance());
    DispatchInference(lock);
    SendAnswers();
    served_.notify_all();
    sessions_.AssignEvaluation();
    const bool serves = buffer_ != nullptr && !paused_;
    if (serves) health_.Update(clients_.Advance(*buffer_));
    if (!health_.ok()) {
      final_message_ = Refusal{Refusal::Reason::kFailed, MessageOf(health_)};
      options_.on_failure();
      return;
    }
    const Clock::time_point now = Clock::now();
    if (now >= next_check) {
      // If this thread was itself stalled, skips one check, so that the peers' queued messages are
      // read before any peer is judged silent.
      if (now < next_check + 2 * interval) {
        sessions_.CheckPeers();
        clients_.CheckPeers();
      }
      next_check = now + interval;
    }
    // The buffer does not signal when it has room or rows, so held steps, writes and sample
    // requests are retried every millisecond.
    const bool polls = queues_.steps.waits_for_room() || (serves && clients_.waits());
    Wait(lock, polls ? std::chrono::milliseconds(1) : interval);
  }
}

// The policy can start once the server has been started and the first actor has declared its
// fields.
void ServerLoop::StartInferenceOnceReady() {
  if (inference_ != nullptr || policy_ == nullptr || !sessions_.spec()) return;
  const std::lock_guard lock(shared_.inference_mutex);
  if (shared_.inference == nullptr) {
    shared_.inference = std::make_unique<InferenceThread>(
        *sessions_.spec(), *policy_, ~options_.seed,
        [&routers = shared_.routers](size_t thread) { routers[thread]->Wake(); });
  }
  inference_ = shared_.inference.get();
  queues_.steps.Start(*sessions_.spec(), *buffer_, *inference_);
  queues_.queries.Start(*inference_);
}

void ServerLoop::Wait(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds timeout) {
  lock.unlock();
  const std::string unknown_key = router_->Wait(timeout);
  lock.lock();
  if (unknown_key.empty()) return;
  ++refused_keys_;
  LogRefusal("refused the unknown key " + unknown_key);
}

// Handles a bounded number of messages, so that a flood of messages cannot delay the replies.
void ServerLoop::ReceiveSome() {
  for (int i = 0; i < 64; ++i) {
    std::optional<Router::Incoming> incoming = router_->Receive();
    if (!incoming) return;
    const absl::Status handled =
        CatchOutOfMemory("this message", [&] { return Handle(*incoming); });
    if (!handled.ok()) Refuse(incoming->peer, handled);
  }
}

absl::Status ServerLoop::Handle(Router::Incoming& incoming) {
  const std::string& peer = incoming.peer;
  if (incoming.message.ok() && std::holds_alternative<Goodbye>(*incoming.message)) {
    sessions_.End(peer, "it finished");
    clients_.End(peer, /*left=*/true);
    return absl::OkStatus();
  }
  if (final_message_sent_) {
    // With `may_return`, this peer may already be waiting for the next server, and must not get a
    // second Goodbye.
    const auto* goodbye = std::get_if<Goodbye>(&*final_message_);
    if (goodbye == nullptr || !goodbye->may_return) router_->Send(peer, *final_message_);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(incoming.message.status());
  const bool joins = std::holds_alternative<Join>(*incoming.message) && !clients_.Knows(peer);
  // ZeroMQ aborts the process if it cannot accept an ipc connection, so peers are refused earlier.
  if ((joins || std::holds_alternative<Hello>(*incoming.message)) &&
      !CheckDescriptorsAreLeft().ok())
    return absl::FailedPreconditionError("it has too many open files; raise its `ulimit -n`");
  if (joins || clients_.Knows(peer)) {
    return clients_.Handle(incoming);
  }
  return sessions_.Handle(peer, *incoming.message);
}

// The lock is released, because a quick answer is computed on this thread.
void ServerLoop::DispatchInference(std::unique_lock<std::mutex>& lock) {
  const std::array threads = {inference_, evaluator_.get()};
  lock.unlock();
  for (InferenceThread* inference : threads) {
    if (inference != nullptr) inference->Dispatch(index_);
  }
  lock.lock();
}

void ServerLoop::SendAnswers() {
  for (InferenceThread* inference : {inference_, evaluator_.get()}) {
    if (inference == nullptr) continue;
    health_.Update(inference->Collect(index_, answered_));
    for (const std::shared_ptr<InferenceJob>& job : answered_) {
      if (const absl::Status sent = sessions_.Reply(*job); !sent.ok()) Refuse(job->peer, sent);
      if (inference == inference_) latencies_.Add(Clock::now() - job->submitted);
    }
    answered_.clear();
  }
}

void ServerLoop::Refuse(const std::string& peer, const absl::Status& why) {
  router_->Send(peer, Refusal{ReasonFor(why), MessageOf(why)});
  ++refused_messages_;
  // A missing session is not logged. Such peers come from an earlier server at this address, and
  // are about to rejoin.
  if (!absl::IsNotFound(why)) LogRefusal("refused a peer: " + MessageOf(why));
  sessions_.End(peer, "it was refused");
  clients_.End(peer, /*left=*/false);
}

void ServerLoop::LogRefusal(const std::string& line) {
  constexpr int64_t kMaxLogged = 100;  // An unknown peer must not be able to fill the disk.
  if (++logged_refusals_ <= kMaxLogged) options_.log(line);
}

void ServerLoop::SendFinalMessage() {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  std::unique_lock lock(mutex_);
  sessions_.Finish(*final_message_);
  clients_.Finish(*final_message_);
  if (buffer_ != nullptr) health_.Update(clients_.Advance(*buffer_));
  queues_.steps.CloseEndedStreams();
  final_message_sent_ = true;
  while (sessions_.size() > 0 && Clock::now() < deadline) {
    Wait(lock, std::chrono::milliseconds(50));
    ReceiveSome();
  }
}

}  // namespace rollpack
