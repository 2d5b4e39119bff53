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

#include "rollpack/service/buffer_connection.h"
#include "rollpack/service/pending_write.h"

namespace rollpack {

// Keeps each write until the server acknowledges it. When a session is lost, the client reconnects
// and resends every write and sample request that is unanswered.
class RemoteBuffer final : public BufferConnection {
 public:
  static absl::StatusOr<std::unique_ptr<RemoteBuffer>> Connect(const Endpoint& endpoint);
  ~RemoteBuffer() override;

  void Refresh() override;
  absl::StatusOr<Description> Describe(Duration max_wait) override;
  absl::Status Add(const Insert& insert, FillBlock fill, Duration max_wait) override;
  absl::Status UpdatePriorities(const Update& update, Duration max_wait) override;
  absl::Status Flush(Duration max_wait) override;
  absl::Status Ask(const Sample& sample, int64_t count) override;
  absl::StatusOr<Answer> Take(const Sample& sample, Duration max_wait) override;
  absl::Status Await(const Sample& sample, Duration max_wait) override;
  int64_t untaken_rows() const override;
  void Withdraw(const Sample& sample) override;

  // The two halves of Add and of UpdatePriorities, for a caller that writes to several buffers or
  // to none. Only the first half waits or fails.
  absl::Status AwaitRoomFor(const Insert& insert, Duration max_wait);
  absl::Status AwaitRoomFor(const Update& update, Duration max_wait);
  void QueueWrite(PendingWrite write);

  // As Ask, Take and Withdraw, for a caller that keeps track of single requests by their numbers.
  // WithdrawOne returns false if the request stays, since its batch has left a queue.
  uint64_t AskOne(const Sample& sample);
  absl::StatusOr<Answer> TakeOne(uint64_t number, Duration max_wait);
  bool WithdrawOne(uint64_t number);

 private:
  struct Request {
    Sample sample;
    std::optional<Answer> answer = std::nullopt;
    // Whether the client has asked to keep a held batch, and the server has not replied.
    bool is_settling = false;

    // Whether the answer is a batch that the server may still give to someone else.
    bool is_held() const { return sample.hold && answer && answer->sampled.rows > 0; }
  };

  explicit RemoteBuffer(Endpoint endpoint);
  // Handles incoming messages until `done` returns true, and reconnects if the session is lost.
  absl::Status ReceiveUntil(Duration max_wait, absl::FunctionRef<bool()> done);
  absl::Status Handle(Message& message);
  absl::Status EndSession(const absl::Status& why);
  absl::Status AwaitRoom(Duration max_wait, absl::FunctionRef<bool()> has_room);
  int64_t unanswered_samples() const;
  // Makes the server send any Ack that it is holding back.
  void AskForAck();
  void SendRequest(Request& request);
  void OnSettle(const Settle& settle);
  absl::Status AwaitAnswer(Request& request, Duration max_wait);
  // Tells the server to drop the request, unless its batch is the client's for good.
  bool TryToWithdraw(const Request& request);
  // Whether flow control allows one more write when `writes` are in flight. `bytes` is their total
  // size, including the new write.
  bool HasCredit(int64_t writes, int64_t bytes) const;
  // Sends as many of the queued writes as flow control allows.
  void SendWrites();

  const Endpoint endpoint_;
  const uint64_t id_;
  std::unique_ptr<Client> client_;  // Null between two sessions.
  bool joined_ = false;
  bool closed_ = false;
  std::optional<Description> description_;
  bool awaits_description_ = false;  // Whether a new description has been requested.
  std::deque<PendingWrite> writes_;
  int64_t write_bytes_ = 0;  // The total size of `writes_`.
  int64_t sent_writes_ = 0;  // How many of the oldest writes were sent in this session.
  int64_t sent_bytes_ = 0;
  bool ack_may_wait_ = false;  // Whether the server may hold back the Ack of the last write sent.
  // Sessions lost with requests or writes outstanding, since the server last answered.
  int lost_sessions_ = 0;
  uint64_t last_write_ = 0;
  uint64_t last_refused_ = 0;
  absl::Status refusal_;  // The error of a refused write, until it is returned to the caller.
  std::list<Request> requests_;
  uint64_t last_request_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_REMOTE_BUFFER_H_
