// Holds each answer to a client back until the changes that came before it are committed.
#ifndef ROLLPACK_SERVICE_SERVE_OUTBOX_H_
#define ROLLPACK_SERVICE_SERVE_OUTBOX_H_

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "service/serve/journal.h"
#include "service/server/router.h"

namespace rollpack {

// So a client never sees an acknowledgement, a row or an id that a crash could undo. Messages keep
// their order. Single-threaded.
class Outbox {
 public:
  // The arguments must outlive this object.
  Outbox(Router& router, const Journal& journal) : router_(router), journal_(journal) {}

  // As Router::Send, and takes `block`. The message must own all its data.
  bool Send(const std::string& peer, const Message& message, zmq::message_t* block = nullptr) {
    if (held_.empty() && journal_.committed() == journal_.changes())
      return router_.Send(peer, message, block);
    held_.push_back({journal_.changes(), peer, message});
    if (block != nullptr) held_.back().block = std::move(*block);
    return true;
  }

  // Sends what need wait no longer. Returns the peers that are gone, or have stopped reading.
  std::vector<std::string> Release() {
    std::vector<std::string> gone;
    if (held_.empty()) return gone;
    const auto end = std::ranges::upper_bound(held_, journal_.committed(), {}, &Held::changes);
    // One commit may release more Acks than a peer's queue holds. An Ack covers all earlier writes,
    // so only a peer's last is sent, and one for each write that was refused.
    std::map<std::pair<std::string, uint64_t>, const Ack*> last_acks;
    for (auto held = held_.begin(); held != end; ++held) {
      if (const auto* ack = std::get_if<Ack>(&held->message))
        last_acks[{held->peer, ack->refused}] = ack;
    }
    for (auto held = held_.begin(); held != end; ++held) {
      auto& [changes, peer, message, block] = *held;
      const auto* const ack = std::get_if<Ack>(&message);
      if (ack != nullptr && ack != last_acks[{peer, ack->refused}]) continue;
      if (!router_.Send(peer, message, block ? &*block : nullptr)) gone.push_back(peer);
    }
    held_.erase(held_.begin(), end);
    return gone;
  }

 private:
  struct Held {
    int64_t changes;
    std::string peer;
    Message message;
    std::optional<zmq::message_t> block = std::nullopt;
  };

  Router& router_;
  const Journal& journal_;
  std::deque<Held> held_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_OUTBOX_H_
