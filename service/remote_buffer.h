// A replay buffer in another process.
#ifndef ROLLPACK_SERVICE_REMOTE_BUFFER_H_
#define ROLLPACK_SERVICE_REMOTE_BUFFER_H_

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <span>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "service/client.h"
#include "service/held_write.h"

namespace rollpack {

// Keeps each write until it is acknowledged. When a session is lost it joins anew, and repeats all
// that is unanswered. Serves one thread.
//
// A call that gives kDeadlineExceeded has changed nothing, and may be repeated; so may one that
// gives kUnavailable, for no server. kOutOfRange means that the server has closed. A write that the
// server refuses fails the next call of Add, UpdatePriorities, Take or Flush.
class RemoteBuffer {
 public:
  using Duration = Client::Duration;
  struct Answer {
    Sampled sampled;
    zmq::message_t block;
  };

  // It joins with the first call that needs the server.
  static absl::StatusOr<std::unique_ptr<RemoteBuffer>> Connect(const Endpoint& endpoint);
  ~RemoteBuffer();

  // Has the next Describe wait for a new description.
  void Refresh();
  absl::StatusOr<Description> Describe(Duration patience);

  // Waits for a credit, has `fill` write the block, and sends it. The sequence is set here.
  absl::Status Add(const Insert& insert, absl::FunctionRef<void(std::byte*)> fill,
                   Duration patience);
  // With no credit it is kept for later, as the inserts ahead of it may wait for this caller's
  // next sample.
  absl::Status UpdatePriorities(const Update& update, Duration patience);
  // Waits until every write has been acknowledged.
  absl::Status Flush(Duration patience);

  // Makes sure that `count` samples of this size and beta are asked for.
  absl::Status Ask(const Sample& sample, int64_t count);
  // Waits for the oldest of those. Any that are never taken stay for a later call, but only a
  // queue's for good.
  absl::StatusOr<Answer> Take(const Sample& sample, Duration patience);

 private:
  struct Request {
    Sample sample;
    std::optional<Answer> answer = std::nullopt;
  };

  explicit RemoteBuffer(Endpoint endpoint);
  // Takes in messages, and joins again if need be.
  absl::Status Until(Duration patience, absl::FunctionRef<bool()> done);
  absl::Status Handle(Message& message);
  absl::Status EndSession(const absl::Status& why);
  absl::Status AwaitRoom(Duration patience, absl::FunctionRef<bool()> has_room);
  int64_t unanswered() const;  // Samples.
  void Post(HeldWrite write);
  // Sends as many of the writes as there are credits for.
  void SendWrites();

  const Endpoint endpoint_;
  const uint64_t id_;
  std::unique_ptr<Client> client_;  // Null between two sessions.
  bool joined_ = false;
  bool closed_ = false;
  std::optional<Description> description_;
  bool describing_ = false;  // A newer one has been asked for.
  std::deque<HeldWrite> writes_;
  int64_t bytes_ = 0;  // Of them all.
  int64_t sent_ = 0;   // How many of the oldest this session has been sent.
  int64_t sent_bytes_ = 0;
  int lost_sessions_ = 0;  // Since the last answer, with something unanswered.
  uint64_t last_write_ = 0;
  uint64_t last_refused_ = 0;
  absl::Status refusal_;  // That the caller has not been told of.
  std::list<Request> requests_;
  uint64_t last_request_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_REMOTE_BUFFER_H_
