#include "service/serve/buffer_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Keeps a batch's memory until ZeroMQ has sent it.
struct OutgoingBatch {
  Batch batch;
  Block on_host;
  std::shared_ptr<std::atomic<int64_t>> unsent_bytes;
  // Written last and read first, so that TSan sees the hand-over to ZeroMQ's I/O thread.
  std::atomic<int64_t> bytes = 0;

  static void Free(void* /*data*/, void* hint) {
    const std::unique_ptr<OutgoingBatch> outgoing(static_cast<OutgoingBatch*>(hint));
    const int64_t sent = outgoing->bytes;
    *outgoing->unsent_bytes -= sent;
  }
};

absl::StatusOr<Block> OnHost(const Batch& batch) {
  const Block& block = batch.block();
  if (block.on_host()) return block;
  RETURN_IF_ERROR(batch.UseOn(nullptr));
  ASSIGN_OR_RETURN(Block copy, Block::Create(block.spec(), block.rows(), block.device()));
  RETURN_IF_ERROR(block.CopyTo(copy, nullptr));
  RETURN_IF_ERROR(block.device()->Synchronize(nullptr));
  return copy;
}

absl::StatusOr<Batch> TryFetch(const PolledBuffer& buffer, const Sample& sample) {
  const Spec fields = buffer.get().batch_spec();
  if (fields.size() > 0 && sample.size > 0)
    RETURN_IF_ERROR(BlockBytes(fields, sample.size).status());
  // The field's name is the cheaper test.
  if (fields.Find("relabeled") && std::holds_alternative<Hindsight>(buffer.get().options().window))
    return Invalid(
        "a client cannot sample a Hindsight buffer, since only its owner computes rewards");
  return buffer.Fetch(sample.size, sample.beta);
}

// A reply without rows, which has the buffer's mass if the sample asks for it.
Sampled StartReply(const PolledBuffer& buffer, const Sample& sample) {
  if (sample.part_of <= 0) return {sample.number};
  absl::StatusOr<SamplingMass> mass = buffer.Mass(sample.part_of, sample.beta);
  if (!mass.ok()) return {.number = sample.number, .fault = mass.status()};
  return {.number = sample.number, .mass = *mass};
}

}  // namespace

absl::Status BufferReader::Enqueue(const Sample& sample) {
  if (std::ssize(requests_) >= kMaxSamplesInFlight)
    return Invalid("the limit is ", kMaxSamplesInFlight, " Samples in flight");
  if (std::ssize(held_) >= kMaxSamplesInFlight + std::ssize(settles_))
    return Invalid("the limit is ", kMaxSamplesInFlight, " held batches");
  requests_.push_back({sample, Clock::now()});
  return absl::OkStatus();
}

absl::Status BufferReader::Enqueue(const Settle& settle) {
  std::erase_if(requests_, [&](const Request& own) { return own.sample.number == settle.number; });
  if (!settle.taken && !held_.contains(settle.number)) return absl::OkStatus();
  if (std::ssize(settles_) >= std::ssize(held_) + 2 * kMaxSamplesInFlight)
    return Invalid("got Settles for batches that were never sent");
  settles_.push_back(settle);
  return absl::OkStatus();
}

void BufferReader::Disconnect() {
  requests_.clear();
  // The client has not heard that it may keep these batches, so it has not used them. The newest
  // goes back first, which restores the queue's order.
  settles_.clear();
  for (const auto& [number, batch] : held_) settles_.insert(settles_.begin(), {number});
  // Batches still queued on the old connection must not count against the next connection.
  unsent_bytes_ = std::make_shared<std::atomic<int64_t>>();
}

void BufferReader::Deliver(const PolledBuffer& buffer, Journal& journal, uint64_t number,
                           const Batch& batch) const {
  buffer.Deliver(batch).IgnoreError();  // The batch is on the host already.
  if (buffer.is_queue()) journal.OnDelivery(client_, number, batch.ids());
}

std::vector<Settle> BufferReader::Apply(const PolledBuffer& buffer, Journal& journal) {
  std::vector<Settle> answers;
  for (const auto& [number, taken] : std::exchange(settles_, {})) {
    const auto batch = held_.extract(number);
    if (batch && !taken) buffer.PutBack(batch.mapped());
    if (batch && taken) {
      Deliver(buffer, journal, number, batch.mapped());
      journal.clients().taken.Add(client_, number);
    }
    if (taken) answers.push_back({number, journal.clients().taken.Has(client_, number)});
  }
  return answers;
}

bool BufferReader::Answer(const PolledBuffer& buffer, Journal& journal, Outbox& outbox,
                          const std::string& peer) {
  for (auto request = requests_.begin();
       request != requests_.end() && *unsent_bytes_ < kMaxBytesInFlight;) {
    const Sample sample = request->sample;
    Sampled reply = StartReply(buffer, sample);
    if (!reply.fault.ok() || (sample.part_of > 0 && sample.size == 0)) {
      request = requests_.erase(request);
      if (!outbox.Send(peer, reply)) return false;
      continue;
    }
    const absl::StatusOr<Batch> batch = held_.contains(sample.number)
                                            ? Invalid("got the Sample ", sample.number, " twice")
                                            : TryFetch(buffer, sample);
    const std::chrono::duration<double> waited = Clock::now() - request->received_at;
    if (absl::IsDeadlineExceeded(batch.status()) &&
        waited.count() < sample.timeout_seconds.value_or(INFINITY)) {
      ++request;
      continue;
    }
    request = requests_.erase(request);
    const absl::StatusOr<Block> block = batch.ok() ? OnHost(*batch) : batch.status();
    reply.fault = block.status();
    const bool is_sent = block.ok() ? Send(outbox, peer, std::move(reply), *batch, *block)
                                    : outbox.Send(peer, reply);
    if (block.ok() && is_sent && sample.hold) {
      held_.emplace(sample.number, *batch);
    } else if (block.ok() && is_sent) {
      Deliver(buffer, journal, sample.number, *batch);
    } else if (batch.ok()) {
      buffer.PutBack(*batch);
    }
    if (!is_sent) return false;
  }
  return true;
}

bool BufferReader::Send(Outbox& outbox, const std::string& peer, Sampled reply, const Batch& batch,
                        const Block& on_host) {
  const std::span<std::byte> bytes = on_host.packed();
  *unsent_bytes_ += std::ssize(bytes);
  auto* const outgoing = new OutgoingBatch{batch, on_host, unsent_bytes_};
  outgoing->bytes = std::ssize(bytes);
  zmq::message_t frame(bytes.data(), bytes.size(), OutgoingBatch::Free, outgoing);
  reply.fields = on_host.spec();
  reply.rows = on_host.rows();
  return outbox.Send(peer, std::move(reply), &frame);
}

int64_t BufferReader::smallest_size() const {
  const auto size = [](const Request& request) { return request.sample.size; };
  return requests_.empty() ? 0 : size(std::ranges::min(requests_, {}, size));
}

}  // namespace rollpack
