// Frees a pool's surplus batch slots in the background.
#ifndef ROLLPACK_REPLAY_FEED_SLOT_REAPER_H_
#define ROLLPACK_REPLAY_FEED_SLOT_REAPER_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include <absl/status/status.h>

#include "replay/device/device_wait.h"
#include "rollpack/replay/owner_process.h"

namespace rollpack {

struct BatchSlot;

// A batch slot can be freed only once the device has finished with it, and freeing GPU memory waits
// for all of that GPU's work. So a background thread does the waiting and the freeing, and runs
// only while there are slots to free. A CPU batch slot is freed at once. Thread-safe.
class SlotReaper {
 public:
  SlotReaper();
  // Waits until all slots are freed.
  ~SlotReaper();

  void Free(std::unique_ptr<BatchSlot> slot);
  absl::Status AwaitAll(const DeviceWait& wait);

 private:
  struct Backlog {
    std::mutex mutex;  // Guards all below.
    std::condition_variable emptied;
    std::deque<std::unique_ptr<BatchSlot>> slots;
    bool is_running = false;
    std::jthread thread;

    void FreeAll();
  };

  OwnerProcess owner_;
  // A forked child lacks the thread, so it never destroys the backlog.
  std::unique_ptr<Backlog> backlog_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_SLOT_REAPER_H_
