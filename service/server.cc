#include "service/server.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "schema/status.h"
#include "service/inference.h"
#include "service/intake.h"
#include "service/router.h"
#include "service/sessions.h"
#include "service/transport.h"

namespace rollpack {

class Server::State {
 public:
  State(ServerOptions options, std::unique_ptr<Router> router)
      : options_(std::move(options)),
        router_(std::move(router)),
        sessions_(options_, *router_, intake_),
        thread_([this] { Run(); }) {}

 private:
  friend class Server;
  using Clock = std::chrono::steady_clock;

  void Run() {
    try {
      Serve();
      SayFarewell();
    } catch (const zmq::error_t& error) {
      const std::lock_guard lock(mutex_);
      health_ = absl::InternalError(absl::StrCat("ZeroMQ: ", error.what()));
    }
  }

  void Serve() {
    const std::chrono::milliseconds interval = PingInterval(options_.peer_timeout);
    Clock::time_point next_check = Clock::now() + interval;
    std::vector<std::shared_ptr<Group>> answered;
    std::unique_lock lock(mutex_);
    while (!outcome_ && health_.ok()) {
      ReceiveSome();
      if (inference_) health_.Update(inference_->Collect(answered));
      for (const std::shared_ptr<Group>& group : answered) sessions_.Reply(*group);
      health_.Update(intake_.Advance());
      const Clock::time_point now = Clock::now();
      if (now >= next_check) {
        // After a pause of our own, peers first get a turn to be heard.
        if (now < next_check + 2 * interval) sessions_.CheckPeers();
        next_check = now + interval;
      }
      // The buffer does not say when it has room again, so a held step is offered every 1 ms.
      const auto timeout = intake_.waits_for_room() ? std::chrono::milliseconds(1) : interval;
      lock.unlock();
      if (health_.ok()) router_->Wait(timeout);
      lock.lock();
    }
  }

  // Bounded, so that a flood of messages cannot hold back the replies.
  void ReceiveSome() {
    for (int i = 0; i < 64; ++i) {
      const std::optional<Router::Incoming> incoming = router_->Receive();
      if (!incoming) return;
      sessions_.Handle(*incoming);
    }
  }

  void SayFarewell() {
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
    std::unique_lock lock(mutex_);
    sessions_.Finish(outcome_.value_or(health_));
    while (sessions_.size() > 0 && Clock::now() < deadline) {
      lock.unlock();
      router_->Wait(std::chrono::milliseconds(50));
      lock.lock();
      ReceiveSome();
    }
  }

  const ServerOptions options_;
  const std::unique_ptr<Router> router_;  // The socket thread's, apart from Wake.

  std::mutex mutex_;  // Guards all below but the thread.
  Intake intake_;
  Sessions sessions_;
  std::unique_ptr<Inference> inference_;
  std::optional<absl::Status> outcome_;  // Set by Stop.
  absl::Status health_;                  // Written by the socket thread alone.
  std::jthread thread_;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(ServerOptions options) {
  if (options.envs < 1 || options.envs > kMaxActorEnvs) {
    return Invalid("an actor runs 1 to ", kMaxActorEnvs, " environments, got ", options.envs);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Router> router,
                   Router::Listen(options.address, options.insecure));
  return std::unique_ptr<Server>(
      new Server(std::make_unique<State>(std::move(options), std::move(router))));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}
Server::~Server() { Stop(); }

const std::string& Server::address() const { return state_->router_->address(); }

std::optional<EnvSpec> Server::spec() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->sessions_.spec();
}

absl::Status Server::Start(ReplayBuffer& buffer, Policy& policy) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex_);
  const std::optional<EnvSpec>& spec = state.sessions_.spec();
  if (!spec || state.inference_) return Invalid("a server starts once, after an actor has come");
  ASSIGN_OR_RETURN(const Spec recorded, RecordedSpec(*spec));
  RETURN_IF_ERROR(About("the buffer", recorded.Expect(buffer.options().spec)));
  state.inference_ = std::make_unique<Inference>(*spec, policy, ~state.options_.seed,
                                                 [&state] { state.router_->Wake(); });
  state.intake_.Start(*spec, buffer, *state.inference_);
  state.router_->Wake();
  return absl::OkStatus();
}

void Server::SetWindowBudget(int64_t windows) {
  const std::lock_guard lock(state_->mutex_);
  state_->intake_.set_window_budget(windows);
  state_->router_->Wake();
}

std::vector<Episode> Server::TakeEpisodes() {
  const std::lock_guard lock(state_->mutex_);
  return state_->intake_.episodes().Take();
}

void Server::StartEvaluation(int64_t episodes) {
  const std::lock_guard lock(state_->mutex_);
  state_->intake_.StartEvaluation(episodes);
  state_->router_->Wake();
}

std::optional<std::vector<Episode>> Server::evaluation() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->intake_.episodes().evaluation();
}

void Server::Stop(const absl::Status& outcome) {
  State& state = *state_;
  if (!state.thread_.joinable()) return;
  {
    const std::lock_guard lock(state.mutex_);
    state.outcome_ = outcome;
  }
  state.router_->Wake();
  state.thread_.join();
  const std::lock_guard lock(state.mutex_);
  state.inference_.reset();
}

absl::Status Server::health() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->health_;
}

ServerStats Server::stats() const {
  const std::lock_guard lock(state_->mutex_);
  return {state_->intake_.ledger(), state_->sessions_.size(), state_->sessions_.refused_messages()};
}

}  // namespace rollpack
