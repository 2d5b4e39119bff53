#include "service/buffer_sessions.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "replay/named_counts.h"
#include "schema/checks.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// Keeps a batch's memory until ZeroMQ has sent it.
struct Parcel {
  Batch batch;
  Block on_host;
  std::shared_ptr<std::atomic<int64_t>> unsent_bytes;
  // Stored last and loaded first, which shows TSan the hand-over to ZeroMQ's thread.
  std::atomic<int64_t> bytes = 0;

  static void Free(void* /*data*/, void* hint) {
    const std::unique_ptr<Parcel> parcel(static_cast<Parcel*>(hint));
    const int64_t sent = parcel->bytes;
    *parcel->unsent_bytes -= sent;
  }
};

absl::StatusOr<Block> OnHost(const Block& block) {
  if (block.on_host()) return block;
  ASSIGN_OR_RETURN(Block copy, Block::Create(block.spec(), block.rows(), block.device()));
  RETURN_IF_ERROR(block.CopyTo(copy, nullptr));
  RETURN_IF_ERROR(block.device()->Synchronize(nullptr));
  return copy;
}

absl::StatusOr<Batch> TrySample(ReplayBuffer& buffer, const Sample& sample) {
  // A queue must not give up rows that cannot be sent.
  const Spec fields = buffer.batch_spec();
  if (fields.size() > 0 && sample.size > 0)
    RETURN_IF_ERROR(BlockBytes(fields, sample.size).status());
  return buffer.Sample(sample.size, nullptr, std::chrono::seconds(0), sample.beta);
}

Description Describe(const ReplayBuffer& buffer, std::chrono::milliseconds timeout) {
  const ReplayOptions options = buffer.options();
  const auto counts = NamedCounts(buffer.stats());
  Description description = {static_cast<uint32_t>(timeout.count()),
                             options.spec,
                             !options.fields_follow,
                             std::holds_alternative<NStep>(options.window),
                             {counts.begin(), counts.end()},
                             std::holds_alternative<Fifo>(options.sampler)};
  description.stats["capacity"] = options.capacity;
  return description;
}

}  // namespace

absl::Status BufferSessions::Handle(Router::Incoming& incoming) {
  const Message& message = *incoming.message;
  if (const auto* join = std::get_if<Join>(&message)) return OnJoin(incoming.peer, *join);
  Session& session = clients_.at(peers_.at(incoming.peer));
  session.last_heard = Clock::now();
  if (const auto* insert = std::get_if<Insert>(&message)) {
    return session.writer.Hold(*insert, std::move(incoming.block));
  }
  if (const auto* update = std::get_if<Update>(&message)) return session.writer.Hold(*update);
  if (const auto* sample = std::get_if<Sample>(&message)) {
    if (std::ssize(session.requests) >= kMaxSamplesInFlight) {
      return Invalid("the limit is ", kMaxSamplesInFlight, " Samples in flight");
    }
    session.requests.push_back({*sample, session.last_heard});
    return absl::OkStatus();
  }
  if (std::holds_alternative<Ping>(message)) return absl::OkStatus();
  return Invalid("a client of the buffer does not send this kind of message");
}

absl::Status BufferSessions::OnJoin(const std::string& peer, const Join& join) {
  if (!options_.shares_buffer) {
    return absl::FailedPreconditionError(
        "it is a learner, and shares no buffer; see rollpack serve");
  }
  // ZeroMQ reconnects unseen. A client must learn of it, to send again what was lost.
  if (join.again && !Knows(peer)) return absl::NotFoundError("no session; Join anew");
  if (join.client == 0) return Invalid("a client's id is not 0");
  if (!clients_.contains(join.client) && std::ssize(clients_) >= kMaxPeers) {
    return absl::FailedPreconditionError(absl::StrCat("the limit is ", kMaxPeers, " clients"));
  }
  const auto [found, is_new] = clients_.try_emplace(join.client, join.client);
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
  session.requests.clear();
  // What the old connection still holds must not hold back the next.
  session.unsent_bytes = std::make_shared<std::atomic<int64_t>>();
  if (left) Forget(ended.mapped(), left);
}

void BufferSessions::Forget(uint64_t client, bool left) {
  gone_.emplace_back(std::move(clients_.extract(client).mapped().writer), left);
  options_.log(absl::StrCat("client ", absl::Hex(client),
                            " left: ", left ? "it finished" : "it was silent for too long"));
}

void BufferSessions::Advance(ReplayBuffer& buffer) {
  for (auto& [writer, left] : std::exchange(gone_, {})) writer.Close(buffer, left);
  // Each round starts after the client that was last given something, so that none starves.
  auto next = clients_.upper_bound(served_last_);
  for (size_t i = 0; i < clients_.size(); ++i, ++next) {
    if (next == clients_.end()) next = clients_.begin();
    Session& session = next->second;
    const size_t held = session.writer.held() + session.requests.size();
    if (!Serve(session, buffer)) End(std::string(session.peer), /*left=*/false);
    if (session.writer.held() + session.requests.size() < held) served_last_ = next->first;
  }
  int64_t least = 0;
  for (const auto& [client, session] : clients_) {
    for (const Request& request : session.requests) {
      if (least == 0 || request.sample.size < least) least = request.sample.size;
    }
  }
  polled_.SetSize(buffer, least);
}

bool BufferSessions::Serve(Session& session, ReplayBuffer& buffer) {
  const std::optional<Ack> ack = session.writer.Apply(buffer);
  if (ack && !router_.Send(session.peer, *ack)) return false;
  if (std::exchange(session.wants_description, false) &&
      !router_.Send(session.peer, Describe(buffer, options_.peer_timeout))) {
    return false;
  }
  for (auto request = session.requests.begin();
       request != session.requests.end() && *session.unsent_bytes < kMaxBytesInFlight;) {
    const absl::StatusOr<Batch> batch = TrySample(buffer, request->sample);
    const std::chrono::duration<double> waited = Clock::now() - request->came;
    if (absl::IsDeadlineExceeded(batch.status()) &&
        waited.count() < request->sample.timeout_seconds.value_or(INFINITY)) {
      ++request;
      continue;
    }
    if (!SendBatch(session, request->sample.number, batch)) return false;
    request = session.requests.erase(request);
  }
  return true;
}

bool BufferSessions::SendBatch(const Session& session, uint64_t number,
                               const absl::StatusOr<Batch>& batch) {
  const absl::StatusOr<Block> block = batch.ok() ? OnHost(batch->block()) : batch.status();
  if (!block.ok())
    return router_.Send(session.peer, Sampled{.number = number, .fault = block.status()});
  const std::span<std::byte> bytes = block->packed();
  *session.unsent_bytes += std::ssize(bytes);
  auto* const parcel = new Parcel{*batch, *block, session.unsent_bytes};
  parcel->bytes = std::ssize(bytes);
  zmq::message_t frame(bytes.data(), bytes.size(), Parcel::Free, parcel);
  return router_.Send(session.peer, Sampled{number, block->spec(), block->rows()}, &frame);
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

void BufferSessions::Finish(const Message& farewell) {
  for (const auto& [peer, client] : std::exchange(peers_, {})) router_.Send(peer, farewell);
  clients_.clear();
}

bool BufferSessions::waits() const {
  return std::ranges::any_of(clients_, [](const auto& entry) {
    return entry.second.writer.held() > 0 || !entry.second.requests.empty();
  });
}

void BufferSessions::Count(ServerStats& stats) const {
  stats.clients = std::ssize(peers_);
  for (const auto& [client, session] : clients_) {
    stats.writes += static_cast<int64_t>(session.writer.held());
    stats.samples += std::ssize(session.requests);
  }
}

}  // namespace rollpack
