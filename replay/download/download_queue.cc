#include "replay/download/download_queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "replay/device/pages.h"
#include "replay/kernels/pack.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// The limit on downloads in flight. CUDA blocks anyway once about a thousand launches are pending.
constexpr int64_t kMaxInFlight = 512;
// The limit on pinned memory in flight. As much again is kept for reuse. A larger download is
// allowed when no other is in flight.
constexpr int64_t kMaxBytes = int64_t{256} << 20;

int64_t BytesOf(const DeviceArray& array) { return array.size * SizeOf(array.dtype); }

}  // namespace

DownloadQueue::~DownloadQueue() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  has_started_.notify_all();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<DownloadQueue::Download> DownloadQueue::AcquireDownload(
    const std::shared_ptr<Device>& device, int64_t bytes, const DeviceWait& wait) {
  // Round up to a power of two, so that memory can be reused: pinning takes far longer than a
  // download.
  constexpr uint64_t kMinCapacity = 4096;
  const auto capacity =
      bytes > kMaxBytes
          ? bytes
          : static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(bytes, kMinCapacity)));
  RETURN_IF_ERROR(wait.Until([&](DeviceWait::Seconds slice) {
    std::unique_lock lock(mutex_);
    return has_finished_.wait_for(lock, slice, [&] {
      return started_ == finished_ ||
             (started_ - finished_ < kMaxInFlight && bytes_in_flight_ + capacity <= kMaxBytes);
    });
  }));
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(free_.rbegin(), free_.rend(), [&](const Download& download) {
      return download.capacity == capacity && download.device == device;
    });
    if (found != free_.rend()) {
      Download download = std::move(*found);
      free_.erase(std::next(found).base());
      free_bytes_ -= capacity;
      return download;
    }
  }
  Download download = {device, capacity};
  ASSIGN_OR_RETURN(const Memory pages, AllocatePages(capacity));
  ASSIGN_OR_RETURN(download.memory, device->Pin(pages, capacity, Device::InChild::kNothing));
  ASSIGN_OR_RETURN(download.mapped, device->Map(download.memory.get()));
  ASSIGN_OR_RETURN(download.arrived, device->CreateEvent());
  return download;
}

absl::Status DownloadQueue::StartCopies(Download& download, std::span<const DeviceArray> arrays,
                                        Stream stream) {
  PackJob job;
  download.arrays.clear();
  int64_t offset = 0;
  for (const DeviceArray& array : arrays) {
    const auto* const from = static_cast<const std::byte*>(array.data);
    const int64_t bytes = BytesOf(array);
    download.arrays.push_back({download.memory.get() + offset, array.size, array.dtype});
    if (bytes == 0) continue;
    if (job.count == PackJob::kMaxCopies) {
      RETURN_IF_ERROR(download.device->Pack(std::exchange(job, {}), stream));
    }
    if (array.on_device) {
      job.copies[job.count++] = {from, download.mapped + offset, bytes};
    } else {
      std::memcpy(download.arrays.back().data, from, bytes);
    }
    offset += RoundUp(bytes, kWideWordBytes);
  }
  if (job.count > 0) RETURN_IF_ERROR(download.device->Pack(job, stream));
  return download.arrived->Record(stream);
}

absl::StatusOr<int64_t> DownloadQueue::Start(std::span<const DeviceArray> arrays,
                                             const Origin& origin, const DeviceWait& wait,
                                             OnArrival on_arrival) {
  if (lost_its_thread()) {
    return absl::FailedPreconditionError(
        "a forked process cannot add values from a GPU, as its parent had; start it with spawn");
  }
  int64_t bytes = 0;
  for (const DeviceArray& array : arrays) bytes += RoundUp(BytesOf(array), kWideWordBytes);
  ASSIGN_OR_RETURN(Download download, AcquireDownload(origin.device, bytes, wait));
  if (absl::Status copying = StartCopies(download, arrays, origin.stream); !copying.ok()) {
    // A pack kernel may already be writing the download's memory, which is about to be freed.
    origin.device->Synchronize(origin.stream).IgnoreError();
    return copying;
  }
  download.on_arrival = std::move(on_arrival);
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) {
    thread_owner_ = {};
    thread_ = std::thread([this] { FinishDownloads(); });
  }
  bytes_in_flight_ += download.capacity;
  in_flight_.push_back(std::move(download));
  const int64_t number = ++started_;
  lock.unlock();
  has_started_.notify_one();
  return number;
}

void DownloadQueue::FinishDownloads() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_started_.wait(lock, [&] { return closed_ || !in_flight_.empty(); });
    if (in_flight_.empty()) return;
    Download download = std::move(in_flight_.front());
    in_flight_.pop_front();
    lock.unlock();
    const OnArrival on_arrival = std::exchange(download.on_arrival, nullptr);
    if (const absl::Status arrived = download.arrived->Wait(); arrived.ok()) {
      on_arrival(std::span<const Array>(download.arrays));
    } else {
      on_arrival(arrived);
    }
    lock.lock();
    bytes_in_flight_ -= download.capacity;
    free_bytes_ += download.capacity;
    free_.push_back(std::move(download));
    ++finished_;
    has_finished_.notify_all();
    // Free the memory that has been unused longest, so that the sizes in current use stay.
    while (free_bytes_ > kMaxBytes) {
      Download oldest = std::move(free_.front());
      free_.pop_front();
      free_bytes_ -= oldest.capacity;
      lock.unlock();
      oldest.memory.reset();
      lock.lock();
    }
  }
}

bool DownloadQueue::Await(int64_t number, Timeout timeout) {
  if (finished_ >= number) return true;
  std::unique_lock lock(mutex_);
  return Deadline(timeout).Wait(has_finished_, lock, [&] { return finished_ >= number; });
}

absl::Status DownloadQueue::Await(int64_t number, const DeviceWait& wait) {
  if (finished_ >= number) return absl::OkStatus();
  return wait.Until([&](DeviceWait::Seconds slice) { return Await(number, slice); });
}

}  // namespace rollpack
