// A client's view of a replay buffer that other processes hold, whole or in shards.
#ifndef ROLLPACK_SERVICE_BUFFER_CONNECTION_H_
#define ROLLPACK_SERVICE_BUFFER_CONNECTION_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "rollpack/service/client.h"

namespace rollpack {

// Use from one thread. A call that fails with kDeadlineExceeded, or with kUnavailable because there
// is no server, has changed nothing and may be repeated. kOutOfRange means that the server has
// closed. If the server refuses a write, the next call of Add, UpdatePriorities, Take or Flush
// returns that error.
class BufferConnection {
 public:
  using Duration = Client::Duration;
  struct Answer {
    Sampled sampled;
    zmq::message_t block;
  };
  // Writes a block of the caller's rows at the given positions, or of all rows if none is given.
  using FillBlock = absl::FunctionRef<void(std::byte* block, std::span<const int64_t> positions)>;

  // Does not wait. The sessions start with the first call that needs a server. Several endpoints
  // are the shards of one buffer.
  static absl::StatusOr<std::unique_ptr<BufferConnection>> Connect(
      const std::vector<Endpoint>& endpoints);
  virtual ~BufferConnection() = default;

  // Makes the next Describe wait for a fresh description from the server.
  virtual void Refresh() = 0;
  virtual absl::StatusOr<Description> Describe(Duration max_wait) = 0;

  // Waits until flow control allows another write, calls `fill` to write the block, and sends the
  // block. `insert.sequence` is ignored, as Add numbers the writes itself.
  virtual absl::Status Add(const Insert& insert, FillBlock fill, Duration max_wait) = 0;
  // If flow control allows no more writes, the update is queued and sent later. Waiting could
  // deadlock, because the inserts ahead of the update may be waiting for this caller's next sample.
  virtual absl::Status UpdatePriorities(const Update& update, Duration max_wait) = 0;
  // Waits until every write has been acknowledged.
  virtual absl::Status Flush(Duration max_wait) = 0;

  // Requests batches until `count` requests with this size and beta are outstanding. Does not wait.
  virtual absl::Status Ask(const Sample& sample, int64_t count) = 0;
  // Waits for the oldest requested batch with this size and beta. Batches that are not taken stay
  // for a later call, although Ask may drop them unless the buffer is a queue.
  // A queue's batch takes a second round trip, in which the server confirms that its rows have
  // left.
  virtual absl::StatusOr<Answer> Take(const Sample& sample, Duration max_wait) = 0;
  // Waits as Take does, but leaves the batch for Take.
  virtual absl::Status Await(const Sample& sample, Duration max_wait) = 0;
  // The rows of a queue that this client has been given, and that Take has not returned.
  virtual int64_t untaken_rows() const = 0;
  // Withdraws a queue's requests with this size and beta, so that their rows go to other samples.
  // A batch that Take has already asked to keep stays for a later call.
  virtual void Withdraw(const Sample& sample) = 0;

  // The addresses of the shards that samples leave out, because those shards do not answer.
  virtual std::vector<std::string> shards_down() const { return {}; }
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_BUFFER_CONNECTION_H_
