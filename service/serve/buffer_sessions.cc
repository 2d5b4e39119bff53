#include "service/serve/buffer_sessions.h"

#include <algorithm>
#include <utility>

#include "rollpack/replay/named_counts.h"
#include "rollpack/replay/sampler_traits.h"
#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// What must be equal among shards. A window's other sizes show in the fields of its batches.
std::string DescribeSampling(const ReplayOptions& options) {
  std::string text =
      absl::StrCat("sampler ", options.sampler.index(), ", window ", options.window.index());
  if (const auto* own = std::get_if<Prioritized>(&options.sampler))
    absl::StrAppend(&text, ", alpha ", own->alpha, ", beta ", own->beta, ", epsilon ",
                    own->epsilon);
  if (const auto* own = std::get_if<NStep>(&options.window))
    absl::StrAppend(&text, ", n ", own->n, ", gamma ", own->gamma);
  return text;
}

Description Describe(const PolledBuffer& polled, std::chrono::milliseconds timeout,
                     const Journal& journal) {
  const ReplayBuffer& buffer = polled.get();
  const ReplayOptions options = buffer.options();
  const auto counts = NamedCounts(buffer.stats());
  Description description = {static_cast<uint32_t>(timeout.count()),
                             options.spec,
                             !options.fields_follow,
                             std::holds_alternative<NStep>(options.window),
                             {counts.begin(), counts.end()},
                             DeliversOnce(options.sampler),
                             DeliversOnce(options.sampler),
                             /*rewrites=*/true};
  description.max_writes = static_cast<uint16_t>(journal.max_writes_in_flight());
  description.sampling = DescribeSampling(options);
  description.follows_streams = polled.follows_streams();
  description.stats["capacity"] = options.capacity;
  if (options.roles.contains("reward")) description.reward_field = options.roles.at("reward");
  return description;
}

// Adds the time that `work` takes to `total`. An idle client is not worth reading the clock for.
template <typename Work>
auto Timed(std::chrono::steady_clock::duration& total, bool is_busy, Work work) {
  if (!is_busy) return work();
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  total += std::chrono::steady_clock::now() - start;
  return result;
}

}  // namespace

BufferSessions::BufferSessions(const ServerOptions& options, Router& router)
    : options_(options),
      router_(router),
      journal_(options.journal != nullptr ? *options.journal : no_log_),
      outbox_(router, journal_) {
  journal_.SetListener([&router] { router.Wake(); });
  // The clients of a server that has crashed are between two connections, and may time out.
  for (const auto& [client, streams] : journal_.clients().open_streams)
    clients_.try_emplace(client, client, journal_.max_writes_in_flight()).first->second.last_heard =
        Clock::now();
}

absl::Status BufferSessions::Handle(Router::Incoming& incoming) {
  const Message& message = *incoming.message;
  if (const auto* join = std::get_if<Join>(&message)) return OnJoin(incoming.peer, *join);
  Session& session = clients_.at(peers_.at(incoming.peer));
  session.last_heard = Clock::now();
  if (const auto* insert = std::get_if<Insert>(&message)) {
    return session.writer.Enqueue(*insert, std::move(incoming.block));
  }
  if (const auto* update = std::get_if<Update>(&message)) return session.writer.Enqueue(*update);
  if (const auto* sample = std::get_if<Sample>(&message)) return session.reader.Enqueue(*sample);
  if (const auto* settle = std::get_if<Settle>(&message)) return session.reader.Enqueue(*settle);
  if (!std::holds_alternative<Ping>(message))
    return Invalid("a client of the buffer does not send this kind of message");
  session.writer.WantAck();
  return absl::OkStatus();
}

absl::Status BufferSessions::OnJoin(const std::string& peer, const Join& join) {
  if (!options_.shares_buffer) {
    return absl::FailedPreconditionError(
        "it is a learner, and shares no buffer; see rollpack serve");
  }
  // ZeroMQ reconnects silently, under a new peer identity. The client must be told, so that it
  // resends what was lost.
  if (join.again && !Knows(peer)) return absl::NotFoundError("no session; Join anew");
  if (join.client == 0) return Invalid("a client's id is not 0");
  if (!clients_.contains(join.client) && std::ssize(clients_) >= kMaxPeers) {
    return absl::FailedPreconditionError(absl::StrCat("the limit is ", kMaxPeers, " clients"));
  }
  const auto [found, is_new] =
      clients_.try_emplace(join.client, join.client, journal_.max_writes_in_flight());
  Session& session = found->second;
  if (is_new) options_.log(absl::StrCat("client ", absl::Hex(join.client), " joined"));
  if (session.peer != peer) {
    End(std::string(session.peer), /*left=*/false);
    End(peer, /*left=*/false);
    session.peer = peer;
    peers_[peer] = join.client;
  }
  session.last_heard = Clock::now();
  session.wants_description = true;
  return absl::OkStatus();
}

void BufferSessions::End(const std::string& peer, bool left) {
  const auto ended = peers_.extract(peer);
  if (ended.empty()) return;
  Session& session = clients_.at(ended.mapped());
  session.peer.clear();
  session.wants_description = false;
  session.writer.Disconnect();
  session.reader.Disconnect();
  if (left) Forget(ended.mapped(), left);
}

void BufferSessions::Forget(uint64_t client, bool left) {
  departed_.emplace_back(std::move(clients_.extract(client).mapped()), left);
  options_.log(absl::StrCat("client ", absl::Hex(client),
                            " left: ", left ? "it finished" : "it was silent for too long"));
}

void BufferSessions::ReleaseAnswers() {
  for (const std::string& gone : outbox_.Release()) End(gone, /*left=*/false);
}

absl::Status BufferSessions::Advance(ReplayBuffer& shared) {
  PolledBuffer& buffer = buffer_ ? *buffer_ : buffer_.emplace(shared);
  ReleaseAnswers();
  for (auto& [session, left] : std::exchange(departed_, {})) {
    session.reader.Apply(buffer, journal_);
    session.writer.Close(shared, journal_, left);
  }
  // Each round starts after the client that was served last, so that no client starves.
  auto next = clients_.upper_bound(last_served_client_);
  int64_t smallest_size = 0;
  for (size_t i = 0; i < clients_.size(); ++i, ++next) {
    if (next == clients_.end()) next = clients_.begin();
    Session& session = next->second;
    const size_t pending = session.pending();
    if (!Serve(session, buffer)) {
      End(std::string(session.peer), /*left=*/false);
      session.reader.Apply(buffer, journal_);
    }
    if (session.pending() < pending) last_served_client_ = next->first;
    const int64_t size = session.reader.smallest_size();
    if (size > 0 && (smallest_size == 0 || size < smallest_size)) smallest_size = size;
  }
  buffer.SetSampleSize(smallest_size);
  return journal_.StartCommit(shared);
}

bool BufferSessions::Serve(Session& session, const PolledBuffer& buffer) {
  for (const Settle& answer : session.reader.Apply(buffer, journal_)) {
    if (!outbox_.Send(session.peer, answer)) return false;
  }
  const std::optional<Ack> ack = Timed(writing_time_, session.writer.pending() > 0,
                                       [&] { return session.writer.Apply(buffer, journal_); });
  if (ack && !outbox_.Send(session.peer, *ack)) return false;
  if (std::exchange(session.wants_description, false) &&
      !outbox_.Send(session.peer, Describe(buffer, options_.peer_timeout, journal_))) {
    return false;
  }
  return Timed(sampling_time_, session.reader.pending() > 0,
               [&] { return session.reader.Answer(buffer, journal_, outbox_, session.peer); });
}

void BufferSessions::CheckPeers() {
  const Clock::time_point oldest = Clock::now() - options_.peer_timeout;
  for (auto next = clients_.begin(); next != clients_.end();) {
    const auto& [client, session] = *next++;
    const bool silent = session.last_heard < oldest;
    if (silent || (!session.peer.empty() && !router_.Send(session.peer, Ping{}))) {
      End(std::string(session.peer), /*left=*/false);
    }
    if (silent) Forget(client, /*left=*/false);
  }
}

void BufferSessions::Finish(const Message& final_message) {
  for (const auto& [peer, client] : peers_) {
    if (const std::optional<Ack> ack = clients_.at(client).writer.TakeAck())
      outbox_.Send(peer, *ack);
  }
  journal_.AwaitCommits();
  ReleaseAnswers();
  for (const auto& [peer, client] : std::exchange(peers_, {})) router_.Send(peer, final_message);
  for (auto& [client, session] : std::exchange(clients_, {})) {
    session.reader.Disconnect();
    if (journal_.keeps_streams()) session.writer.KeepStreamsOpen();
    departed_.emplace_back(std::move(session), /*left=*/false);
  }
}

bool BufferSessions::waits() const {
  return std::ranges::any_of(clients_,
                             [](const auto& entry) { return entry.second.pending() > 0; });
}

void BufferSessions::Count(ServerStats& stats) const {
  stats.clients = std::ssize(peers_);
  stats.writing_seconds = std::chrono::duration<double>(writing_time_).count();
  stats.sampling_seconds = std::chrono::duration<double>(sampling_time_).count();
  for (const auto& [client, session] : clients_) {
    stats.writes += static_cast<int64_t>(session.writer.pending());
    stats.samples += static_cast<int64_t>(session.reader.pending());
  }
}

}  // namespace rollpack
