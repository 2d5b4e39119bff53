// Hears of every change that clients make to a served buffer, so that a subclass can log them.
#ifndef ROLLPACK_SERVICE_SERVE_JOURNAL_H_
#define ROLLPACK_SERVICE_SERVE_JOURNAL_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <unordered_set>

#include <absl/status/status.h>

#include "rollpack/replay_buffer.h"
#include "rollpack/schema/messages.h"
#include "rollpack/service/pending_write.h"

namespace rollpack {

// For each client, the numbers of the latest batches that it has taken from a queue. A client whose
// connection broke asks about them again.
class TakenBatches {
 public:
  void Add(uint64_t client, uint64_t number) {
    std::deque<uint64_t>& own = numbers_[client];
    own.push_back(number);
    if (std::ssize(own) > kMaxSamplesInFlight) own.pop_front();
  }
  bool Has(uint64_t client, uint64_t number) const {
    const auto own = numbers_.find(client);
    return own != numbers_.end() && std::ranges::count(own->second, number) > 0;
  }
  void Forget(uint64_t client) { numbers_.erase(client); }
  const std::map<uint64_t, std::deque<uint64_t>>& numbers() const { return numbers_; }

 private:
  std::map<uint64_t, std::deque<uint64_t>> numbers_;
};

// What the server knows of its clients, and must still know after a crash.
struct ClientRecords {
  TakenBatches taken;
  // For each client, the streams that may have an unfinished window, and are closed when it leaves.
  std::map<uint64_t, std::unordered_set<int64_t>> open_streams;
};

// This base class logs nothing, so every change counts as committed at once. The socket thread
// calls each `On` method just after it has changed the buffer.
class Journal {
 public:
  virtual ~Journal() = default;

  ClientRecords& clients() { return clients_; }

  // May take the write's block.
  virtual void OnWrite(uint64_t /*client*/, PendingWrite& /*write*/) {}
  virtual void OnStreamsClosed(uint64_t /*client*/, std::span<const int64_t> /*streams*/) {}
  virtual void OnClientLeft(uint64_t /*client*/) {}
  // A queue's batch has left the buffer. `number` is that of the client's Sample.
  virtual void OnDelivery(uint64_t /*client*/, uint64_t /*number*/,
                          std::span<const int64_t> /*ids*/) {}

  // How many changes there have been, and how many of the first would survive a crash.
  virtual int64_t changes() const { return 0; }
  virtual int64_t committed() const { return 0; }
  // Starts to commit the changes so far, without waiting. Fails once any commit has failed.
  virtual absl::Status StartCommit(const ReplayBuffer& /*buffer*/) { return absl::OkStatus(); }
  virtual void AwaitCommits() {}
  virtual int64_t max_writes_in_flight() const { return kMaxWritesInFlight; }
  // Whether so much waits to be committed that no more writes should be applied.
  virtual bool is_behind() const { return false; }
  // Whether the clients' streams go on in the next server that has this journal's files.
  virtual bool keeps_streams() const { return false; }
  // Sets what another thread calls when `committed` has risen, or a commit has failed.
  virtual void SetListener(const std::function<void()>& /*listener*/) {}

 private:
  ClientRecords clients_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_JOURNAL_H_
