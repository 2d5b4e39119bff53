// The server's side of one client's samples.
#ifndef ROLLPACK_SERVICE_SERVE_BUFFER_READER_H_
#define ROLLPACK_SERVICE_SERVE_BUFFER_READER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/replay/polling.h"
#include "service/serve/journal.h"
#include "service/serve/outbox.h"

namespace rollpack {

// A queue's rows leave the buffer only when their batch is known to be delivered: once the client
// has settled it as taken or, for a Sample without `hold`, once it is sent. Single-threaded.
class BufferReader {
 public:
  explicit BufferReader(uint64_t client) : client_(client) {}

  // Each fails if the client breaks the protocol.
  absl::Status Enqueue(const Sample& sample);
  absl::Status Enqueue(const Settle& settle);
  // Drops the requests, and has the next Apply put back every batch that is not settled as taken.
  void Disconnect();

  // Applies the Settles to the buffer. Returns the answers to those that need one.
  std::vector<Settle> Apply(const PolledBuffer& buffer, Journal& journal);
  // Answers the requests that the buffer can fill. Returns false if the peer is gone, or has
  // stopped reading.
  bool Answer(const PolledBuffer& buffer, Journal& journal, Outbox& outbox,
              const std::string& peer);

  size_t pending() const { return requests_.size(); }
  // The size of the smallest request, or 0 if there is none.
  int64_t smallest_size() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Request {
    Sample sample;
    Clock::time_point received_at;
  };

  bool Send(Outbox& outbox, const std::string& peer, Sampled reply, const Batch& batch,
            const Block& on_host);
  void Deliver(const PolledBuffer& buffer, Journal& journal, uint64_t number,
               const Batch& batch) const;

  uint64_t client_;
  std::deque<Request> requests_;
  std::map<uint64_t, Batch> held_;  // By the number of their Sample.
  std::vector<Settle> settles_;
  // The size of the batches that ZeroMQ has yet to send. ZeroMQ's I/O thread subtracts each batch
  // that it has sent.
  std::shared_ptr<std::atomic<int64_t>> unsent_bytes_ = std::make_shared<std::atomic<int64_t>>();
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_BUFFER_READER_H_
