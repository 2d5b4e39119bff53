#include "service/server.h"

#include <array>
#include <utility>

#include "schema/status.h"
#include "service/server_loop.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(ServerOptions options) {
  if (options.envs < 1 || options.envs > kMaxActorEnvs) {
    return Invalid("an actor runs 1 to ", kMaxActorEnvs, " environments, got ", options.envs);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Router> router,
                   Router::Listen(options.address, options.security));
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

void Server::Start(ReplayBuffer& buffer, Policy* policy) {
  const std::lock_guard lock(state_->mutex_);
  state_->buffer_ = &buffer;
  state_->policy_ = policy;
  state_->router_->Wake();
}

void Server::SetWindowBudget(int64_t windows) {
  const std::lock_guard lock(state_->mutex_);
  state_->routes_.intake.set_window_budget(windows);
  state_->router_->Wake();
}

std::vector<Episode> Server::TakeEpisodes() {
  const std::lock_guard lock(state_->mutex_);
  return state_->routes_.intake.TakeEpisodes();
}

Latencies Server::TakeLatencies() {
  const std::lock_guard lock(state_->mutex_);
  return std::exchange(state_->latencies_, {});
}

void Server::SetPaused(bool paused) {
  const std::lock_guard lock(state_->mutex_);
  state_->paused_ = paused;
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

void Server::Evaluate(int64_t episodes, int64_t max_steps) {
  const std::lock_guard lock(state_->mutex_);
  state_->sessions_.WantEvaluation(episodes, max_steps);
  state_->router_->Wake();
}

std::optional<Report> Server::TakeReport() {
  const std::lock_guard lock(state_->mutex_);
  return state_->sessions_.TakeReport();
}

void Server::Stop(const absl::Status& outcome, bool may_return) {
  State& state = *state_;
  if (!state.thread_.joinable()) return;
  {
    const std::lock_guard lock(state.mutex_);
    if (!state.farewell_) {
      state.farewell_ = outcome.ok() ? Message(Goodbye{may_return})
                                     : Refusal{Refusal::Reason::kFailed, MessageOf(outcome)};
    }
  }
  state.router_->Wake();
  state.thread_.join();
  // They are joined without the lock, as a policy may be calling this server.
  std::unique_lock lock(state.mutex_);
  const std::array threads = {std::move(state.inference_), std::move(state.evaluator_)};
  state.router_->Close();
  lock.unlock();
}

absl::Status Server::health() const {
  const std::lock_guard lock(state_->mutex_);
  return state_->health_;
}

ServerStats Server::stats() const {
  const std::lock_guard lock(state_->mutex_);
  ServerStats stats = {.ledger = state_->routes_.intake.ledger(),
                       .actors = state_->sessions_.actors(),
                       .refused_messages = state_->refused_messages_,
                       .refused_keys = state_->refused_keys_,
                       .unanswered = state_->routes_.intake.unanswered_rows(),
                       .inference = state_->inference_ ? state_->inference_->waiting_rows() : 0};
  state_->clients_.Count(stats);
  return stats;
}

}  // namespace rollpack
