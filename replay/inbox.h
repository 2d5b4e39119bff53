// Brings arrays from a device to the host, while their owner goes on.
#ifndef ROLLPACK_REPLAY_INBOX_H_
#define ROLLPACK_REPLAY_INBOX_H_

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

#include "replay/deadline.h"
#include "rollpack/rows.h"

namespace rollpack {

// A kernel on the owner's stream packs the arrays straight into pinned memory, so they are free for
// whatever that stream does next. A thread of the inbox waits for each parcel and opens it, in the
// order of posting. Thread-safe.
class Inbox {
 public:
  // An array that has arrived. It may be overwritten.
  struct Array {
    std::byte* data = nullptr;
    int64_t size = 0;
    DType dtype = DType::kFloat32;
  };
  using Open = std::function<void(absl::StatusOr<std::span<const Array>> arrived)>;

  // Opens what is still on its way.
  ~Inbox();

  // Returns the parcel's number, from 1. Waits only while too much is on its way. `open` is called
  // once unless this fails.
  absl::StatusOr<int64_t> Post(std::span<const DeviceArray> arrays, const Origin& origin,
                               Open open);
  int64_t posted() const { return posted_; }
  // Returns whether the parcels up to this number were opened in time.
  bool Await(int64_t number, Timeout timeout = {});

 private:
  struct Parcel {
    std::shared_ptr<Device> device;
    int64_t capacity = 0;
    Memory memory = nullptr;
    std::byte* mapped = nullptr;
    std::unique_ptr<Event> arrived = nullptr;
    std::vector<Array> arrays = {};
    Open open = nullptr;
  };

  absl::StatusOr<Parcel> TakeParcel(const std::shared_ptr<Device>& device, int64_t bytes);
  static absl::Status Fill(Parcel& parcel, std::span<const DeviceArray> arrays, Stream stream);
  void OpenAll();

  std::mutex mutex_;  // Guards all below, though the two counts may be read without it.
  std::condition_variable has_mail_;
  std::condition_variable has_opened_;
  std::deque<Parcel> on_the_way_;
  std::deque<Parcel> free_;  // Longest free first.
  int64_t bytes_on_the_way_ = 0;
  int64_t free_bytes_ = 0;
  std::atomic<int64_t> posted_ = 0;
  std::atomic<int64_t> opened_ = 0;
  bool closed_ = false;
  std::thread thread_;  // Starts with the first parcel.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_INBOX_H_
