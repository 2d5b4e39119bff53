#include "rollpack/service/remote_buffer.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "rollpack/schema/block_layout.h"
#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kSmallWriteBytes = 256 << 10;

uint64_t NewId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

bool SameSizeAndBeta(const Sample& one, const Sample& other) {
  return one.size == other.size && one.beta == other.beta;
}

bool Fits(const Sampled& sampled, const zmq::message_t& block, const Sample& sample) {
  if (!sampled.fault.ok() || (sample.part_of > 0 && sample.size == 0)) return sampled.rows == 0;
  return CheckBlock(sampled.fields, sampled.rows, block.size()).ok();
}

}  // namespace

RemoteBuffer::RemoteBuffer(Endpoint endpoint) : endpoint_(std::move(endpoint)), id_(NewId()) {}

RemoteBuffer::~RemoteBuffer() {
  if (joined_) client_->Leave();
}

absl::StatusOr<std::unique_ptr<RemoteBuffer>> RemoteBuffer::Connect(const Endpoint& endpoint) {
  std::unique_ptr<RemoteBuffer> buffer(new RemoteBuffer(endpoint));
  ASSIGN_OR_RETURN(buffer->client_, Client::Connect(endpoint));
  return buffer;
}

void RemoteBuffer::Refresh() {
  if (client_ != nullptr && !std::exchange(awaits_description_, true))
    client_->Send(Join{id_, joined_});
}

absl::Status RemoteBuffer::ReceiveUntil(Duration max_wait, absl::FunctionRef<bool()> done) {
  const auto deadline = std::chrono::steady_clock::now() + max_wait;
  while (!done()) {
    if (closed_) return absl::OutOfRangeError("the server has closed");
    if (client_ == nullptr) {
      ASSIGN_OR_RETURN(client_, Client::Connect(endpoint_));
    }
    if (!joined_) Refresh();
    absl::StatusOr<Message> message =
        client_->ReceiveAny(deadline - std::chrono::steady_clock::now());
    absl::Status status = message.ok() ? Handle(*message) : message.status();
    if (absl::IsDeadlineExceeded(status)) return status;
    if (!status.ok()) RETURN_IF_ERROR(EndSession(status));
  }
  return absl::OkStatus();
}

// Returns OK if the caller need not be told, and ReceiveUntil can go on.
absl::Status RemoteBuffer::EndSession(const absl::Status& why) {
  constexpr int kMaxLostSessions = 3;
  client_.reset();
  joined_ = awaits_description_ = false;
  sent_writes_ = sent_bytes_ = 0;
  closed_ = absl::IsCancelled(why);
  if (!absl::IsAborted(why)) return closed_ || absl::IsOutOfRange(why) ? absl::OkStatus() : why;
  // Pings queue behind a large frame, so a frame that takes longer than the timeout to transfer
  // would end every new session too. The retries are therefore limited.
  if ((writes_.empty() && unanswered_samples() == 0) || ++lost_sessions_ < kMaxLostSessions)
    return absl::OkStatus();
  lost_sessions_ = 0;
  return absl::UnavailableError(
      absl::StrCat("the connection was lost ", kMaxLostSessions,
                   " times before an answer came; if the link is slow, ",
                   "move fewer rows at a time, or raise the server's timeout_seconds"));
}

int64_t RemoteBuffer::unanswered_samples() const {
  return std::ranges::count_if(requests_, [](const Request& own) { return !own.answer; });
}

absl::Status RemoteBuffer::Handle(Message& message) {
  if (auto* description = std::get_if<Description>(&message)) {
    description_ = std::move(*description);
    awaits_description_ = false;
    if (std::exchange(joined_, true)) return absl::OkStatus();
    SendWrites();
    for (Request& request : requests_) {
      if (request.is_settling) {
        client_->Send(Settle{request.sample.number, /*taken=*/true});
      } else if (!request.answer || request.is_held()) {
        SendRequest(request);  // The server has put back what it held for the old connection.
      }
    }
  } else if (const auto* settle = std::get_if<Settle>(&message)) {
    OnSettle(*settle);
  } else if (const auto* ack = std::get_if<Ack>(&message)) {
    for (; sent_writes_ > 0 && writes_.front().sequence <= ack->sequence;
         writes_.pop_front(), --sent_writes_) {
      write_bytes_ -= writes_.front().bytes();
      sent_bytes_ -= writes_.front().bytes();
    }
    SendWrites();
    lost_sessions_ = 0;
    if (ack->refused > last_refused_) refusal_.Update(ack->fault);
    last_refused_ = std::max(last_refused_, ack->refused);
  } else if (auto* sampled = std::get_if<Sampled>(&message)) {
    const auto request = std::ranges::find(requests_, sampled->number,
                                           [](const Request& own) { return own.sample.number; });
    if (request == requests_.end() && sampled->number <= last_request_)
      return absl::OkStatus();  // Withdrawn.
    if (request == requests_.end() || !Fits(*sampled, client_->block(), request->sample)) {
      return absl::InternalError("the server sent a batch that fits no request");
    }
    request->answer = {std::move(*sampled), std::move(client_->block())};
    lost_sessions_ = 0;
  } else {
    return absl::InternalError("the server sent a message out of turn");
  }
  return absl::OkStatus();
}

void RemoteBuffer::SendRequest(Request& request) {
  request.answer.reset();
  request.sample.hold = description_->holds_batches;
  client_->Send(request.sample);
}

void RemoteBuffer::OnSettle(const Settle& settle) {
  for (Request& request : requests_) {
    if (request.sample.number != settle.number || !std::exchange(request.is_settling, false))
      continue;
    request.sample.hold = false;
    if (!settle.taken) SendRequest(request);
  }
}

absl::StatusOr<Description> RemoteBuffer::Describe(Duration max_wait) {
  RETURN_IF_ERROR(ReceiveUntil(max_wait, [&] { return joined_ && !awaits_description_; }));
  return *description_;
}

absl::Status RemoteBuffer::AwaitRoom(Duration max_wait, absl::FunctionRef<bool()> has_room) {
  // First handles the messages that have already arrived. They free acknowledged writes, and may
  // report a refused write or a lost session.
  if (absl::Status heard = ReceiveUntil(Duration(0), [] { return false; });
      !absl::IsDeadlineExceeded(heard))
    return heard;
  // With many writes in flight, an Ack is due anyway.
  absl::Status waited = ReceiveUntil(max_wait, [&] {
    if (has_room()) return true;
    if (sent_writes_ < kMaxWritesInAnAck) AskForAck();
    return false;
  });
  RETURN_IF_ERROR(
      About("this write was not sent, as an earlier one was refused", std::exchange(refusal_, {})));
  return waited;
}

void RemoteBuffer::AskForAck() {
  if (joined_ && std::exchange(ack_may_wait_, false)) client_->Send(Ping{});
}

void RemoteBuffer::QueueWrite(PendingWrite write) {
  write.sequence = ++last_write_;
  write_bytes_ += write.bytes();
  writes_.push_back(std::move(write));
  SendWrites();
}

bool RemoteBuffer::HasCredit(int64_t writes, int64_t bytes) const {
  const int64_t most = description_ ? description_->max_writes : kMaxWritesInFlight;
  return writes == 0 ||
         (writes < std::min(most, kMaxDurableWritesInFlight) && bytes <= kMaxBytesInFlight);
}

void RemoteBuffer::SendWrites() {
  for (; joined_ && sent_writes_ < std::ssize(writes_); ++sent_writes_) {
    PendingWrite& write = writes_[sent_writes_];
    if (!HasCredit(sent_writes_, sent_bytes_ + write.bytes())) return;
    sent_bytes_ += write.bytes();
    // An Ack costs a fifth as much as a small Insert, so a run of them shares its Acks.
    ack_may_wait_ =
        write.fields.size() > 0 && sent_writes_ > 0 && write.bytes() <= kSmallWriteBytes;
    client_->Send(write.ToMessage(ack_may_wait_), write.fields.size() > 0 ? &write.block : nullptr);
  }
}

absl::Status RemoteBuffer::AwaitRoomFor(const Insert& insert, Duration max_wait) {
  ASSIGN_OR_RETURN(const int64_t block_bytes, BlockBytes(insert.fields, insert.rows));
  RETURN_IF_ERROR(CheckWriteRows(insert.rows));
  const bool rewrites = !insert.ids.empty();
  if (rewrites) {
    ASSIGN_OR_RETURN(const Description server, Describe(max_wait));
    if (!server.rewrites) return Invalid("this server's rollpack is too old to update rows");
  }
  const int64_t bytes =
      WriteBytes(block_bytes, rewrites ? insert.ids : insert.streams, insert.priorities);
  return AwaitRoom(max_wait, [&] { return HasCredit(std::ssize(writes_), write_bytes_ + bytes); });
}

absl::Status RemoteBuffer::AwaitRoomFor(const Update& update, Duration max_wait) {
  RETURN_IF_ERROR(CheckWriteRows(std::ssize(update.ids)));
  constexpr int64_t kMaxQueuedWrites = 1 << 16;
  return AwaitRoom(max_wait, [&] {
    return std::ssize(writes_) < kMaxQueuedWrites &&
           write_bytes_ - sent_bytes_ <= kMaxBytesInFlight;
  });
}

absl::Status RemoteBuffer::Add(const Insert& insert, FillBlock fill, Duration max_wait) {
  RETURN_IF_ERROR(AwaitRoomFor(insert, max_wait));
  zmq::message_t block(BlockOffsets(insert.fields, insert.rows).back());
  fill(block.data<std::byte>(), {});
  QueueWrite(PendingWrite::Of(insert, std::move(block)));
  return absl::OkStatus();
}

absl::Status RemoteBuffer::UpdatePriorities(const Update& update, Duration max_wait) {
  RETURN_IF_ERROR(AwaitRoomFor(update, max_wait));
  QueueWrite(PendingWrite::Of(update));
  return absl::OkStatus();
}

absl::Status RemoteBuffer::Flush(Duration max_wait) {
  absl::Status waited = ReceiveUntil(max_wait, [&] {
    if (!writes_.empty()) AskForAck();
    return writes_.empty();
  });
  RETURN_IF_ERROR(std::exchange(refusal_, {}));
  return waited;
}

absl::Status RemoteBuffer::Ask(const Sample& sample, int64_t count) {
  if (std::isnan(sample.beta.value_or(0))) return Invalid("beta: got NaN");
  count -= std::ranges::count_if(
      requests_, [&](const Request& own) { return SameSizeAndBeta(own.sample, sample); });
  // A caller that anneals beta never takes the batches that it prefetched with an earlier beta, so
  // the excess is dropped.
  int64_t spare = std::ssize(requests_) - kMaxSamplesInFlight;
  if (spare > 0 && description_ && !description_->is_queue) {
    requests_.remove_if([&](const Request& own) {
      return own.answer && !SameSizeAndBeta(own.sample, sample) && spare-- > 0;
    });
  }
  if (count > kMaxSamplesInFlight - unanswered_samples()) {
    return Invalid("a client may wait for ", kMaxSamplesInFlight, " batches at most");
  }
  for (; count > 0; --count) AskOne(sample);
  return absl::OkStatus();
}

uint64_t RemoteBuffer::AskOne(const Sample& sample) {
  requests_.push_back({sample});
  requests_.back().sample.number = ++last_request_;
  if (joined_) SendRequest(requests_.back());
  return last_request_;
}

absl::Status RemoteBuffer::AwaitAnswer(Request& request, Duration max_wait) {
  absl::Status waited = ReceiveUntil(max_wait, [&] {
    if (!refusal_.ok()) return true;
    if (request.is_held() && joined_ && !std::exchange(request.is_settling, true))
      client_->Send(Settle{request.sample.number, /*taken=*/true});
    return request.answer && !request.is_held();
  });
  RETURN_IF_ERROR(std::exchange(refusal_, {}));
  return waited;
}

absl::Status RemoteBuffer::Await(const Sample& sample, Duration max_wait) {
  const auto request = std::ranges::find_if(
      requests_, [&](const Request& own) { return SameSizeAndBeta(own.sample, sample); });
  if (request == requests_.end()) return Invalid("no such sample was asked for");
  return AwaitAnswer(*request, max_wait);
}

int64_t RemoteBuffer::untaken_rows() const {
  int64_t rows = 0;
  for (const Request& request : requests_) {
    const bool is_own = request.is_settling || (request.answer && !request.is_held());
    if (is_own && description_->is_queue) rows += request.answer->sampled.rows;
  }
  return rows;
}

absl::StatusOr<RemoteBuffer::Answer> RemoteBuffer::Take(const Sample& sample, Duration max_wait) {
  RETURN_IF_ERROR(Await(sample, max_wait));
  const auto request = std::ranges::find_if(
      requests_, [&](const Request& own) { return SameSizeAndBeta(own.sample, sample); });
  Answer answer = *std::move(request->answer);
  requests_.erase(request);
  return answer;
}

absl::StatusOr<RemoteBuffer::Answer> RemoteBuffer::TakeOne(uint64_t number, Duration max_wait) {
  const auto request =
      std::ranges::find(requests_, number, [](const Request& own) { return own.sample.number; });
  if (request == requests_.end()) return Invalid("no such sample was asked for");
  RETURN_IF_ERROR(AwaitAnswer(*request, max_wait));
  Answer answer = *std::move(request->answer);
  requests_.erase(request);
  return answer;
}

bool RemoteBuffer::TryToWithdraw(const Request& request) {
  const bool is_final = request.is_settling || (request.answer && !request.is_held());
  if (!is_final && joined_) client_->Send(Settle{request.sample.number});
  return !is_final;
}

void RemoteBuffer::Withdraw(const Sample& sample) {
  if (description_ && !description_->holds_batches) return;
  requests_.remove_if([&](const Request& own) {
    return SameSizeAndBeta(own.sample, sample) && TryToWithdraw(own);
  });
}

bool RemoteBuffer::WithdrawOne(uint64_t number) {
  const bool is_queue = description_ && description_->is_queue;
  return requests_.remove_if([&](const Request& own) {
    return own.sample.number == number && (TryToWithdraw(own) || !is_queue);
  }) > 0;
}

}  // namespace rollpack
