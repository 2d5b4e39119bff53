#include "replay/inbox.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "replay/pack.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// Launches would block anyway once about a thousand are pending.
constexpr int64_t kMostParcels = 512;
// Of pinned memory: on its way, and as much again kept for reuse. One parcel may be larger.
constexpr int64_t kMostBytes = int64_t{256} << 20;

int64_t BytesOf(const DeviceArray& array) { return array.size * SizeOf(array.dtype); }

}  // namespace

Inbox::~Inbox() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  has_mail_.notify_all();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<Inbox::Parcel> Inbox::TakeParcel(const std::shared_ptr<Device>& device,
                                                int64_t bytes) {
  // Few sizes, so that parcels are reused: pinning takes far longer than a download.
  constexpr uint64_t kLeast = 4096;
  const auto capacity =
      bytes > kMostBytes ? bytes
                         : static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(bytes, kLeast)));
  {
    std::unique_lock lock(mutex_);
    has_opened_.wait(lock, [&] {
      return posted_ == opened_ ||
             (posted_ - opened_ < kMostParcels && bytes_on_the_way_ + capacity <= kMostBytes);
    });
    const auto found = std::find_if(free_.rbegin(), free_.rend(), [&](const Parcel& parcel) {
      return parcel.capacity == capacity && parcel.device == device;
    });
    if (found != free_.rend()) {
      Parcel parcel = std::move(*found);
      free_.erase(std::next(found).base());
      free_bytes_ -= capacity;
      return parcel;
    }
  }
  Parcel parcel = {device, capacity};
  ASSIGN_OR_RETURN(parcel.memory, device->AllocateHost(capacity));
  ASSIGN_OR_RETURN(parcel.mapped, device->Map(parcel.memory.get()));
  ASSIGN_OR_RETURN(parcel.arrived, device->CreateEvent());
  return parcel;
}

absl::Status Inbox::Fill(Parcel& parcel, std::span<const DeviceArray> arrays, Stream stream) {
  PackJob job;
  parcel.arrays.clear();
  int64_t offset = 0;
  for (const DeviceArray& array : arrays) {
    const auto* const from = static_cast<const std::byte*>(array.data);
    const int64_t bytes = BytesOf(array);
    parcel.arrays.push_back({parcel.memory.get() + offset, array.size, array.dtype});
    if (bytes == 0) continue;
    if (job.count == PackJob::kMostCopies) {
      RETURN_IF_ERROR(parcel.device->Pack(std::exchange(job, {}), stream));
    }
    if (array.on_device) {
      job.copies[job.count++] = {from, parcel.mapped + offset, bytes};
    } else {
      std::memcpy(parcel.arrays.back().data, from, bytes);
    }
    offset += RoundUp(bytes, kWideWordBytes);
  }
  if (job.count > 0) RETURN_IF_ERROR(parcel.device->Pack(job, stream));
  return parcel.arrived->Record(stream);
}

absl::StatusOr<int64_t> Inbox::Post(std::span<const DeviceArray> arrays, const Origin& origin,
                                    Open open) {
  int64_t bytes = 0;
  for (const DeviceArray& array : arrays) bytes += RoundUp(BytesOf(array), kWideWordBytes);
  ASSIGN_OR_RETURN(Parcel parcel, TakeParcel(origin.device, bytes));
  if (absl::Status filled = Fill(parcel, arrays, origin.stream); !filled.ok()) {
    origin.device->Synchronize(origin.stream).IgnoreError();  // A kernel may have started on it.
    return filled;
  }
  parcel.open = std::move(open);
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { OpenAll(); });
  bytes_on_the_way_ += parcel.capacity;
  on_the_way_.push_back(std::move(parcel));
  const int64_t number = ++posted_;
  lock.unlock();
  has_mail_.notify_one();
  return number;
}

void Inbox::OpenAll() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_mail_.wait(lock, [&] { return closed_ || !on_the_way_.empty(); });
    if (on_the_way_.empty()) return;
    Parcel parcel = std::move(on_the_way_.front());
    on_the_way_.pop_front();
    lock.unlock();
    const Open open = std::exchange(parcel.open, nullptr);
    if (const absl::Status arrived = parcel.arrived->Wait(); arrived.ok()) {
      open(std::span<const Array>(parcel.arrays));
    } else {
      open(arrived);
    }
    lock.lock();
    bytes_on_the_way_ -= parcel.capacity;
    free_bytes_ += parcel.capacity;
    free_.push_back(std::move(parcel));
    ++opened_;
    has_opened_.notify_all();
    // The sizes in use now stay, at the cost of those that were.
    while (free_bytes_ > kMostBytes) {
      Parcel oldest = std::move(free_.front());
      free_.pop_front();
      free_bytes_ -= oldest.capacity;
      lock.unlock();
      oldest.memory.reset();
      lock.lock();
    }
  }
}

bool Inbox::Await(int64_t number, Timeout timeout) {
  if (opened_ >= number) return true;
  std::unique_lock lock(mutex_);
  return Deadline(timeout).Wait(has_opened_, lock, [&] { return opened_ >= number; });
}

}  // namespace rollpack
