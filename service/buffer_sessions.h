// The server's side of the buffer's protocol.
#ifndef ROLLPACK_SERVICE_BUFFER_SESSIONS_H_
#define ROLLPACK_SERVICE_BUFFER_SESSIONS_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include <absl/status/status.h>

#include "replay/polled_sample.h"
#include "service/buffer_writer.h"
#include "service/router.h"
#include "service/server_options.h"

namespace rollpack {

// A client outlasts its connections: it is forgotten when it says Goodbye or has been silent for
// too long. Nothing here waits, and only Advance touches the buffer. Single-threaded.
class BufferSessions {
 public:
  // Both must outlive it.
  BufferSessions(const ServerOptions& options, Router& router)
      : options_(options), router_(router) {}

  bool Knows(const std::string& peer) const { return peers_.contains(peer); }
  // An error is the peer's mistake, for which the caller refuses it.
  absl::Status Handle(Router::Incoming& incoming);
  // Drops what the peer has asked for. If it has `left`, its client will not come again.
  void End(const std::string& peer, bool left);

  // Does what was asked for, as far as the buffer allows.
  void Advance(ReplayBuffer& buffer);
  // Pings every peer, and forgets the clients that are silent.
  void CheckPeers();
  // Tells the peers how the server ended, and drops them.
  void Finish(const Message& farewell);

  bool waits() const;
  void Count(ServerStats& stats) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Request {
    Sample sample;
    Clock::time_point came;
  };
  struct Session {
    explicit Session(uint64_t id) : writer(id) {}

    std::string peer;  // Empty between two connections.
    Clock::time_point last_heard;
    bool wants_description = false;
    BufferWriter writer;
    std::deque<Request> requests;
    // Of batches that ZeroMQ has yet to send. Its thread counts them down.
    std::shared_ptr<std::atomic<int64_t>> unsent_bytes = std::make_shared<std::atomic<int64_t>>();
  };

  absl::Status OnJoin(const std::string& peer, const Join& join);
  // Each returns false if the peer is gone, or has stopped reading.
  bool Serve(Session& session, ReplayBuffer& buffer);
  bool SendBatch(const Session& session, uint64_t number, const absl::StatusOr<Batch>& batch);
  void Forget(uint64_t client, bool left);

  const ServerOptions& options_;
  Router& router_;
  std::map<uint64_t, Session> clients_;
  std::unordered_map<std::string, uint64_t> peers_;
  // Clients that are gone, which the buffer has not been told of; and whether each said Goodbye.
  std::list<std::pair<BufferWriter, bool>> gone_;
  uint64_t served_last_ = 0;
  PolledSample polled_;  // The smallest sample that waits.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_BUFFER_SESSIONS_H_
