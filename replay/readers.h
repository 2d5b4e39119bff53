// Keeps rows from being overwritten while a device may still read them from the store.
#ifndef ROLLPACK_REPLAY_READERS_H_
#define ROLLPACK_REPLAY_READERS_H_

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "rollpack/device.h"

namespace rollpack {

// Rows are overwritten oldest first, so a batch is remembered by its oldest. Few batches are in
// flight and few of their rows are that old, so most adds wait for nothing. Single-threaded.
class Readers {
 public:
  // A batch reads rows from `oldest` on until `done` is reached. An event that is recorded anew,
  // or destroyed, has been reached before.
  void Add(const std::shared_ptr<Event>& done, int64_t oldest) {
    std::erase_if(readers_, [&](const Reader& reader) {
      const std::shared_ptr<Event> event = reader.done.lock();
      return event == nullptr || event == done || (readers_.size() > kMany && event->Reached());
    });
    readers_.push_back({done, oldest});
    oldest_ = std::min(oldest_, oldest);
  }

  // Returns once no batch reads this row or an older one.
  void Await(int64_t id) {
    if (id < oldest_) return;
    oldest_ = kNone;
    std::erase_if(readers_, [&](const Reader& reader) {
      if (reader.oldest > id) {
        oldest_ = std::min(oldest_, reader.oldest);
        return false;
      }
      // A device that has failed reads no more, and the next sample reports it.
      if (const std::shared_ptr<Event> event = reader.done.lock()) event->Wait().IgnoreError();
      return true;
    });
  }

 private:
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();
  static constexpr size_t kMany = 16;  // Asking an event costs more than keeping a few.

  struct Reader {
    std::weak_ptr<Event> done;
    int64_t oldest;
  };

  std::vector<Reader> readers_;
  int64_t oldest_ = kNone;  // No reader has an older row.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_READERS_H_
