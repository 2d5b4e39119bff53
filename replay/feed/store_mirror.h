// The resident route's copy of the store, in the device's memory.
#ifndef ROLLPACK_REPLAY_FEED_STORE_MIRROR_H_
#define ROLLPACK_REPLAY_FEED_STORE_MIRROR_H_

#include <cstdint>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

#include "replay/feed/slot_pool.h"
#include "replay/store/store.h"

namespace rollpack {

// New rows reach the mirror when the next batch is sent, with one copy however many there are. If
// the new bytes are contiguous, that copy carries them. Otherwise it carries a list of byte ranges,
// and a kernel reads those ranges from the pinned store. The caller must hold the buffer's lock.
class StoreMirror {
 public:
  // `store` must be empty, and must outlive the mirror. `mapped` is the device's address for the
  // store.
  static absl::StatusOr<std::unique_ptr<StoreMirror>> Create(std::shared_ptr<Device> device,
                                                             Store& store, const std::byte* mapped);

  const std::byte* rows() const { return memory_.get(); }

  // Queues on `stream` the transfer of everything written to the store since the last call, ahead
  // of the batch in `slot`. Returns how many bytes the kernel will read across the link.
  absl::StatusOr<int64_t> Update(BatchSlot& slot, Stream stream);

 private:
  StoreMirror(std::shared_ptr<Device> device, Store& store, const std::byte* mapped, Memory memory);
  absl::StatusOr<int64_t> SendScattered(std::span<const ByteRange> ranges, BatchSlot& slot,
                                        Stream stream);

  const std::shared_ptr<Device> device_;
  Store& store_;
  const std::byte* const mapped_;
  const Memory memory_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FEED_STORE_MIRROR_H_
