#include "service/remote_buffer.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "schema/checks.h"
#include "schema/status.h"

namespace rollpack {
namespace {

uint64_t NewId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
}

bool IsLike(const Sample& one, const Sample& other) {
  return one.size == other.size && one.beta == other.beta;
}

// For one more write. `bytes` include its own.
bool HasCredit(int64_t writes, int64_t bytes) {
  return writes == 0 || (writes < kMaxWritesInFlight && bytes <= kMaxBytesInFlight);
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
  if (client_ != nullptr && !std::exchange(describing_, true)) client_->Send(Join{id_, joined_});
}

absl::Status RemoteBuffer::Until(Duration patience, absl::FunctionRef<bool()> done) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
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

// Returns OK if another may follow without the caller's knowing.
absl::Status RemoteBuffer::EndSession(const absl::Status& why) {
  constexpr int kMostLost = 3;
  client_.reset();
  joined_ = describing_ = false;
  sent_ = sent_bytes_ = 0;
  closed_ = absl::IsCancelled(why);
  if (!absl::IsAborted(why)) return closed_ || absl::IsOutOfRange(why) ? absl::OkStatus() : why;
  // Pings queue behind a frame, so one that outlasts the timeout ends every session.
  if ((writes_.empty() && unanswered() == 0) || ++lost_sessions_ < kMostLost)
    return absl::OkStatus();
  lost_sessions_ = 0;
  return absl::UnavailableError(absl::StrCat(
      "the connection was lost ", kMostLost, " times before an answer came; if the link is slow, ",
      "move fewer rows at a time, or raise the server's timeout_seconds"));
}

int64_t RemoteBuffer::unanswered() const {
  return std::ranges::count_if(requests_, [](const Request& own) { return !own.answer; });
}

absl::Status RemoteBuffer::Handle(Message& message) {
  if (auto* description = std::get_if<Description>(&message)) {
    description_ = std::move(*description);
    describing_ = false;
    if (std::exchange(joined_, true)) return absl::OkStatus();
    SendWrites();
    for (const Request& request : requests_) {
      if (!request.answer) client_->Send(request.sample);
    }
  } else if (const auto* ack = std::get_if<Ack>(&message)) {
    for (; sent_ > 0 && writes_.front().sequence <= ack->sequence; writes_.pop_front(), --sent_) {
      bytes_ -= writes_.front().bytes();
      sent_bytes_ -= writes_.front().bytes();
    }
    SendWrites();
    lost_sessions_ = 0;
    if (ack->refused > last_refused_) refusal_.Update(ack->fault);
    last_refused_ = std::max(last_refused_, ack->refused);
  } else if (auto* sampled = std::get_if<Sampled>(&message)) {
    const auto request = std::ranges::find(requests_, sampled->number,
                                           [](const Request& own) { return own.sample.number; });
    if (request == requests_.end() ||
        (sampled->fault.ok() &&
         !CheckBlock(sampled->fields, sampled->rows, client_->block().size()).ok())) {
      return absl::InternalError("the server sent a batch that fits no request");
    }
    request->answer = {std::move(*sampled), std::move(client_->block())};
    lost_sessions_ = 0;
  } else {
    return absl::InternalError("the server sent a message out of turn");
  }
  return absl::OkStatus();
}

absl::StatusOr<Description> RemoteBuffer::Describe(Duration patience) {
  RETURN_IF_ERROR(Until(patience, [&] { return joined_ && !describing_; }));
  return *description_;
}

absl::Status RemoteBuffer::AwaitRoom(Duration patience, absl::FunctionRef<bool()> has_room) {
  // What has come frees memory, and may tell of a refusal or of a lost session.
  if (absl::Status heard = Until(Duration(0), [] { return false; });
      !absl::IsDeadlineExceeded(heard))
    return heard;
  absl::Status waited = Until(patience, has_room);
  RETURN_IF_ERROR(
      About("this write was not sent, as an earlier one was refused", std::exchange(refusal_, {})));
  return waited;
}

void RemoteBuffer::Post(HeldWrite write) {
  write.sequence = ++last_write_;
  bytes_ += write.bytes();
  writes_.push_back(std::move(write));
  SendWrites();
}

void RemoteBuffer::SendWrites() {
  for (; joined_ && sent_ < std::ssize(writes_); ++sent_) {
    HeldWrite& write = writes_[sent_];
    if (!HasCredit(sent_, sent_bytes_ + write.bytes())) return;
    sent_bytes_ += write.bytes();
    if (write.fields.size() == 0) {
      client_->Send(Update{write.sequence, write.numbers, write.priorities});
    } else {
      client_->Send(
          Insert{write.sequence, write.fields, write.rows, write.numbers, write.priorities},
          &write.block);
    }
  }
}

absl::Status RemoteBuffer::Add(const Insert& insert, absl::FunctionRef<void(std::byte*)> fill,
                               Duration patience) {
  ASSIGN_OR_RETURN(const int64_t block_bytes, BlockBytes(insert.fields, insert.rows));
  RETURN_IF_ERROR(CheckWriteRows(insert.rows));
  const int64_t bytes = WriteBytes(block_bytes, insert.streams, insert.priorities);
  RETURN_IF_ERROR(
      AwaitRoom(patience, [&] { return HasCredit(std::ssize(writes_), bytes_ + bytes); }));
  zmq::message_t block(block_bytes);
  fill(block.data<std::byte>());
  Post({.fields = insert.fields,
        .rows = insert.rows,
        .numbers = {insert.streams.begin(), insert.streams.end()},
        .priorities = {insert.priorities.begin(), insert.priorities.end()},
        .block = std::move(block)});
  return absl::OkStatus();
}

absl::Status RemoteBuffer::UpdatePriorities(const Update& update, Duration patience) {
  RETURN_IF_ERROR(CheckWriteRows(std::ssize(update.ids)));
  constexpr int64_t kMostKept = 1 << 16;
  RETURN_IF_ERROR(AwaitRoom(patience, [&] {
    return std::ssize(writes_) < kMostKept && bytes_ - sent_bytes_ <= kMaxBytesInFlight;
  }));
  Post({.fields = {},
        .numbers = {update.ids.begin(), update.ids.end()},
        .priorities = {update.priorities.begin(), update.priorities.end()},
        .block = {}});
  return absl::OkStatus();
}

absl::Status RemoteBuffer::Flush(Duration patience) {
  absl::Status waited =
      writes_.empty() ? absl::OkStatus() : Until(patience, [&] { return writes_.empty(); });
  RETURN_IF_ERROR(std::exchange(refusal_, {}));
  return waited;
}

absl::Status RemoteBuffer::Ask(const Sample& sample, int64_t count) {
  if (std::isnan(sample.beta.value_or(0))) return Invalid("beta: got NaN");
  count -= std::ranges::count_if(requests_,
                                 [&](const Request& own) { return IsLike(own.sample, sample); });
  // A caller that anneals beta never comes back for the batches that it asked for ahead.
  int64_t spare = std::ssize(requests_) - kMaxSamplesInFlight;
  if (spare > 0 && description_ && !description_->is_queue) {
    requests_.remove_if([&](const Request& own) {
      return own.answer && !IsLike(own.sample, sample) && spare-- > 0;
    });
  }
  if (count > kMaxSamplesInFlight - unanswered()) {
    return Invalid("a client may wait for ", kMaxSamplesInFlight, " batches at most");
  }
  for (; count > 0; --count) {
    requests_.push_back({sample});
    requests_.back().sample.number = ++last_request_;
    if (joined_) client_->Send(requests_.back().sample);
  }
  return absl::OkStatus();
}

absl::StatusOr<RemoteBuffer::Answer> RemoteBuffer::Take(const Sample& sample, Duration patience) {
  const auto request = std::ranges::find_if(
      requests_, [&](const Request& own) { return IsLike(own.sample, sample); });
  if (request == requests_.end()) return Invalid("no such sample was asked for");
  const absl::Status waited = Until(patience, [&] { return request->answer || !refusal_.ok(); });
  RETURN_IF_ERROR(std::exchange(refusal_, {}));
  RETURN_IF_ERROR(waited);
  Answer answer = *std::move(request->answer);
  requests_.erase(request);
  return answer;
}

}  // namespace rollpack
