#include "rollpack/service/server.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "rollpack/schema/status.h"
#include "service/server/server_loop.h"

namespace rollpack {

// The first loop has the server's address, and runs the evaluations.
class Server::State {
 public:
  State(ServerOptions options, std::vector<std::unique_ptr<Router>> routers,
        const std::vector<std::string>& addresses)
      : shared{options, std::move(routers), {std::move(options.spec), addresses}} {
    for (size_t i = 0; i < addresses.size(); ++i)
      loops.push_back(std::make_unique<ServerLoop>(shared, i));
  }

  SharedByLoops shared;
  std::vector<std::unique_ptr<ServerLoop>> loops;
};

template <typename Use>
void Server::InEachLoop(Use use) const {
  for (const std::unique_ptr<ServerLoop>& loop : state_->loops) {
    const std::lock_guard lock(loop->mutex_);
    use(*loop);
  }
}

template <typename Use>
auto Server::InFirstLoop(Use use) const {
  ServerLoop& loop = *state_->loops.front();
  const std::lock_guard lock(loop.mutex_);
  return use(loop);
}

std::string NeighbouringAddress(const std::string& address, const std::string& suffix) {
  return address.starts_with("tcp://") ? address.substr(0, address.rfind(':')) + ":0"
                                       : address + suffix;
}

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(ServerOptions options) {
  if (options.envs < 1 || options.envs > kMaxActorEnvs) {
    return Invalid("an actor runs 1 to ", kMaxActorEnvs, " environments, got ", options.envs);
  }
  const bool needs_one = options.lockstep_actors > 0 || options.shares_buffer;
  if (const int64_t most = needs_one ? 1 : kMaxSocketThreads;
      options.socket_threads < 1 || options.socket_threads > most) {
    return Invalid("this server takes 1 to ", most, " socket threads, got ",
                   options.socket_threads);
  }
  std::vector<std::unique_ptr<Router>> routers;
  std::vector<std::string> addresses;
  for (int64_t i = 0; i < options.socket_threads; ++i) {
    const std::string wanted =
        i == 0 ? options.address : NeighbouringAddress(addresses.front(), absl::StrCat(".", i));
    ASSIGN_OR_RETURN(routers.emplace_back(), Router::Listen(wanted, options.security));
    addresses.push_back(routers.back()->address());
  }
  return std::unique_ptr<Server>(
      new Server(std::make_unique<State>(std::move(options), std::move(routers), addresses)));
}

Server::Server(std::unique_ptr<State> state) : state_(std::move(state)) {}
Server::~Server() { Stop(); }

const std::string& Server::address() const { return state_->shared.routers.front()->address(); }

std::optional<EnvSpec> Server::spec() const { return state_->shared.directory.spec(); }
absl::Status Server::Expect(const EnvSpec& spec) { return state_->shared.directory.Expect(spec); }

ActorLoad Server::load() const { return state_->shared.directory.load(); }
void Server::SetRanks(const std::vector<RankAddress>& ranks, size_t own_rank) {
  state_->shared.directory.SetRanks(ranks, own_rank);
}

void Server::Start(ReplayBuffer& buffer, Policy* policy) {
  InEachLoop([&](ServerLoop& loop) {
    loop.buffer_ = &buffer;
    loop.policy_ = policy;
    loop.router_->Wake();
  });
}

void Server::SetWindowBudget(int64_t windows) {
  InEachLoop([&](ServerLoop& loop) {
    loop.queues_.steps.set_window_budget(windows);
    loop.router_->Wake();
  });
}

void Server::AllowRound() {
  InFirstLoop([](ServerLoop& loop) {
    loop.queues_.steps.AllowRound();
    loop.router_->Wake();
  });
}

bool Server::AwaitRound(std::chrono::milliseconds timeout) {
  ServerLoop& loop = *state_->loops.front();
  std::unique_lock lock(loop.mutex_);
  return loop.served_.wait_for(lock, timeout, [&] {
    return loop.inference_ != nullptr && !loop.queues_.steps.holds_round() &&
           loop.inference_->is_idle();
  });
}

std::vector<Episode> Server::TakeEpisodes() {
  std::vector<Episode> episodes;
  InEachLoop([&](ServerLoop& loop) {
    std::ranges::move(loop.sessions_.TakeEpisodes(), std::back_inserter(episodes));
  });
  return episodes;
}

Latencies Server::TakeLatencies() {
  Latencies all;
  InEachLoop([&](ServerLoop& loop) { all.Add(std::exchange(loop.latencies_, {})); });
  return all;
}

void Server::SetPaused(bool paused) {
  InEachLoop([&](ServerLoop& loop) {
    loop.paused_ = paused;
    loop.queues_.steps.set_paused(paused);
    loop.router_->Wake();
  });
}

void Server::StopRecording() {
  InEachLoop([](ServerLoop& loop) { loop.queues_.steps.StopRecording(); });
}

absl::Status Server::StartEvaluator(Policy& policy) {
  return InFirstLoop([&](ServerLoop& loop) {
    const std::optional<EnvSpec> known = spec();
    if (!known || loop.evaluator_)
      return Invalid("an evaluator starts once, after an actor has come");
    loop.evaluator_ =
        std::make_unique<InferenceThread>(*known, policy, ~loop.options_.seed / 2,
                                          [&loop](size_t /*thread*/) { loop.router_->Wake(); });
    loop.queues_.evaluation.Start(*loop.evaluator_);
    return absl::OkStatus();
  });
}

struct Evaluate Server::Evaluate(int64_t episodes, int64_t max_steps) {
  return InFirstLoop([&](ServerLoop& loop) {
    loop.router_->Wake();
    return loop.sessions_.WantEvaluation(episodes, max_steps);
  });
}

std::optional<Report> Server::TakeReport() {
  return InFirstLoop([](ServerLoop& loop) { return loop.sessions_.TakeReport(); });
}

void Server::Stop(const absl::Status& outcome, bool may_return) {
  if (!state_->loops.front()->thread_.joinable()) return;
  InEachLoop([&](ServerLoop& loop) {
    if (!loop.final_message_) {
      loop.final_message_ = outcome.ok() ? Message(Goodbye{may_return})
                                         : Refusal{Refusal::Reason::kFailed, MessageOf(outcome)};
    }
    loop.router_->Wake();
  });
  for (const std::unique_ptr<ServerLoop>& loop : state_->loops) loop->thread_.join();
  // `threads` joins the inference threads without a lock, because a policy may be calling this
  // server.
  std::vector<std::unique_ptr<InferenceThread>> threads;
  InEachLoop([&](ServerLoop& loop) {
    loop.inference_ = nullptr;
    threads.push_back(std::move(loop.evaluator_));
    loop.router_->Close();
  });
  threads.push_back(std::move(state_->shared.inference));
}

absl::Status Server::health() const {
  absl::Status health;
  InEachLoop([&](const ServerLoop& loop) { health.Update(loop.health_); });
  return health;
}

ServerStats Server::stats() const {
  ServerStats stats;
  InEachLoop([&](const ServerLoop& loop) {
    const ServerLedger ledger = loop.queues_.steps.ledger();
    stats.ledger.received += ledger.received;
    stats.ledger.stored += ledger.stored;
    stats.ledger.held += ledger.held;
    for (const auto& [reason, steps] : ledger.discarded) stats.ledger.discarded[reason] += steps;
    stats.actors += stats.actors_by_thread.emplace_back(loop.sessions_.actors());
    stats.refused_messages += loop.refused_messages_;
    stats.refused_keys += loop.refused_keys_;
    stats.unanswered += loop.queues_.steps.unanswered_rows();
    if (loop.index_ == 0) loop.clients_.Count(stats);
    if (loop.inference_ == nullptr) return;
    stats.inference = loop.inference_->waiting_rows();
    stats.quick_inference_seconds = loop.inference_->quick_seconds();
  });
  return stats;
}

}  // namespace rollpack
