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
        sessions_(options_, *router_, routes_),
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
      for (Inference* inference : {inference_.get(), evaluator_.get()}) {
        if (inference == nullptr) continue;
        health_.Update(inference->Collect(answered));
        for (const std::shared_ptr<Group>& group : answered) sessions_.Reply(*group);
      }
      sessions_.AssignEvaluation();
      health_.Update(routes_.intake.Advance());
      const Clock::time_point now = Clock::now();
      if (now >= next_check) {
        // After a pause of our own, peers first get a turn to be heard.
        if (now < next_check + 2 * interval) sessions_.CheckPeers();
        next_check = now + interval;
      }
      // The buffer does not say when it has room again, so a held step is offered every 1 ms.
      const auto timeout =
          routes_.intake.waits_for_room() ? std::chrono::milliseconds(1) : interval;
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
  Sessions::Routes routes_;
  Sessions sessions_;
  std::unique_ptr<Inference> inference_;
  std::unique_ptr<Inference> evaluator_;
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
  absl::StatusOr<Recorder> recorder = Recorder::Create(*spec, buffer.options().spec);
  RETURN_IF_ERROR(About("the buffer", recorder.status()));
  state.inference_ = std::make_unique<Inference>(*spec, policy, ~state.options_.seed,
                                                 [&state] { state.router_->Wake(); });
  state.routes_.intake.Start(*std::move(recorder), buffer, *state.inference_);
  state.routes_.queries.Start(*state.inference_);
  state.router_->Wake();
  return absl::OkStatus();
}

void Server::SetWindowBudget(int64_t windows) {
  const std::lock_guard lock(state_->mutex_);
  state_->routes_.intake.set_window_budget(windows);
  state_->router_->Wake();
}

std::vector<Episode> Server::TakeEpisodes() {
  const std::lock_guard lock(state_->mutex_);
  return state_->routes_.intake.episodes().Take();
}

void Server::SetPaused(bool paused) {
  const std::lock_guard lock(state_->mutex_);
  state_->routes_.intake.set_paused(paused);
  state_->router_->Wake();
}

void Server::StopRecording() {
  const std::lock_guard lock(state_->mutex_);
  state_->routes_.intake.StopRecording();
}

absl::Status Server::StartEvaluator(Policy& policy) {
  State& state = *state_;
  const std::lock_guard lock(state.mutex_);
  const std::optional<EnvSpec>& spec = state.sessions_.spec();
  if (!spec || state.evaluator_)
    return Invalid("an evaluator starts once, after an actor has come");
  state.evaluator_ = std::make_unique<Inference>(*spec, policy, ~state.options_.seed / 2,
                                                 [&state] { state.router_->Wake(); });
  state.routes_.evaluation.Start(*state.evaluator_);
  return absl::OkStatus();
}

void Server::Evaluate(int64_t episodes) {
  const std::lock_guard lock(state_->mutex_);
  state_->sessions_.WantEvaluation(episodes);
  state_->router_->Wake();
}

std::optional<Report> Server::TakeReport() {
  const std::lock_guard lock(state_->mutex_);
  return state_->sessions_.TakeReport();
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
  state.evaluator_.reset();
}

absl::Status Server::health() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->health_;
}

ServerStats Server::stats() const {
  const std::lock_guard lock(state_->mutex_);
  return {state_->routes_.intake.ledger(), state_->sessions_.actors(),
          state_->sessions_.refused_messages()};
}

}  // namespace rollpack
