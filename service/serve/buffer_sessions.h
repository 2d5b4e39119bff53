// The server's side of the buffer's protocol.
#ifndef ROLLPACK_SERVICE_SERVE_BUFFER_SESSIONS_H_
#define ROLLPACK_SERVICE_SERVE_BUFFER_SESSIONS_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include <absl/status/status.h>

#include "rollpack/replay/polling.h"
#include "rollpack/service/server_options.h"
#include "service/serve/buffer_reader.h"
#include "service/serve/buffer_writer.h"
#include "service/server/router.h"

namespace rollpack {

// A client's state survives reconnection, and is dropped only when the client says Goodbye or has
// been silent for too long. No method blocks, and only Advance touches the buffer. Single-threaded.
class BufferSessions {
 public:
  // `options` and `router` must outlive this object.
  BufferSessions(const ServerOptions& options, Router& router);
  ~BufferSessions() { journal_.SetListener({}); }

  bool Knows(const std::string& peer) const { return peers_.contains(peer); }
  // An error means that the peer made a mistake, and the caller should refuse the peer.
  absl::Status Handle(Router::Incoming& incoming);
  // Ends the peer's connection, and drops its pending writes and requests. `left` means that the
  // client said Goodbye and will not reconnect.
  void End(const std::string& peer, bool left);

  // Applies pending writes and answers sample requests, as far as the buffer allows without
  // waiting. Fails if the journal has.
  absl::Status Advance(ReplayBuffer& shared);
  // Pings every peer, and forgets the clients that are silent.
  void CheckPeers();
  // Tells the peers how the server ended, and drops them. An Advance must follow.
  void Finish(const Message& final_message);

  bool waits() const;
  void Count(ServerStats& stats) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Session {
    Session(uint64_t id, int64_t max_writes) : writer(id, max_writes), reader(id) {}
    size_t pending() const { return writer.pending() + reader.pending(); }

    std::string peer;  // Empty between two connections.
    Clock::time_point last_heard;
    bool wants_description = false;
    BufferWriter writer;
    BufferReader reader;
  };

  absl::Status OnJoin(const std::string& peer, const Join& join);
  // Returns false if the peer is gone, or has stopped reading.
  bool Serve(Session& session, const PolledBuffer& buffer);
  void ReleaseAnswers();
  void Forget(uint64_t client, bool left);

  const ServerOptions& options_;
  Router& router_;
  Journal no_log_;
  Journal& journal_;
  Outbox outbox_;
  std::map<uint64_t, Session> clients_;
  std::unordered_map<std::string, uint64_t> peers_;
  // Departed clients whose streams the next Advance closes, and whether each said Goodbye.
  std::list<std::pair<Session, bool>> departed_;
  uint64_t last_served_client_ = 0;
  Clock::duration writing_time_ = {};
  Clock::duration sampling_time_ = {};
  std::optional<PolledBuffer> buffer_;  // Set by the first Advance.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_BUFFER_SESSIONS_H_
