// Copies arrays from a device to the host, without making the caller wait for the device.
#ifndef ROLLPACK_REPLAY_DOWNLOAD_DOWNLOAD_QUEUE_H_
#define ROLLPACK_REPLAY_DOWNLOAD_DOWNLOAD_QUEUE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/device/device_wait.h"
#include "rollpack/replay/owner_process.h"
#include "rollpack/rows.h"

namespace rollpack {

// A kernel on the caller's stream packs the arrays straight into pinned memory, so later work on
// that stream may overwrite them. The queue's own thread waits for each download and finishes it by
// calling its `on_arrival`, in the order in which the downloads were started. Thread-safe.
class DownloadQueue {
 public:
  // An array that has arrived in host memory. `on_arrival` may modify it.
  struct Array {
    std::byte* data = nullptr;
    int64_t size = 0;
    DType dtype = DType::kFloat32;
  };
  using OnArrival = std::function<void(absl::StatusOr<std::span<const Array>> arrived)>;

  // Finishes the downloads that are still in flight.
  ~DownloadQueue();

  // Starts a download and returns its number, counted from 1. Waits only while too many downloads
  // or bytes are in flight. `on_arrival` is called exactly once, unless Start fails.
  absl::StatusOr<int64_t> Start(std::span<const DeviceArray> arrays, const Origin& origin,
                                const DeviceWait& wait, OnArrival on_arrival);
  int64_t started() const { return started_; }
  // Waits until the downloads up to `number` have finished. Returns whether they did so in time.
  bool Await(int64_t number, Timeout timeout = {});
  absl::Status Await(int64_t number, const DeviceWait& wait);

  // Whether this is a forked child's copy of a queue whose thread stayed in the parent.
  bool lost_its_thread() const { return started_ > 0 && !thread_owner_.is_current(); }
  // Whether such a fork happened while downloads were in flight. The child can never finish them.
  bool lost_downloads() const { return lost_its_thread() && finished_ < started_; }

 private:
  struct Download {
    std::shared_ptr<Device> device;
    int64_t capacity = 0;
    Memory memory = nullptr;
    std::byte* mapped = nullptr;
    std::unique_ptr<Event> arrived = nullptr;
    std::vector<Array> arrays = {};
    OnArrival on_arrival = nullptr;
  };

  absl::StatusOr<Download> AcquireDownload(const std::shared_ptr<Device>& device, int64_t bytes,
                                           const DeviceWait& wait);
  static absl::Status StartCopies(Download& download, std::span<const DeviceArray> arrays,
                                  Stream stream);
  void FinishDownloads();

  std::mutex mutex_;  // Guards all below, but `started_` and `finished_` may be read without it.
  std::condition_variable has_started_;
  std::condition_variable has_finished_;
  std::deque<Download> in_flight_;
  std::deque<Download> free_;  // Finished downloads kept for their memory, oldest first.
  int64_t bytes_in_flight_ = 0;
  int64_t free_bytes_ = 0;
  std::atomic<int64_t> started_ = 0;
  std::atomic<int64_t> finished_ = 0;
  bool closed_ = false;
  std::thread thread_;  // Starts with the first download.
  OwnerProcess thread_owner_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_DOWNLOAD_DOWNLOAD_QUEUE_H_
