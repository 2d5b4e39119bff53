// A queue's eviction: a row stays until it has been delivered, and an add waits for room.
#ifndef ROLLPACK_REPLAY_EVICTION_EVICT_DELIVERED_H_
#define ROLLPACK_REPLAY_EVICTION_EVICT_DELIVERED_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "replay/eviction/eviction.h"

namespace rollpack {

// Counts references to each row, which leaves when it has none. Its stream holds one until no later
// window will include the row. Each complete window that includes it holds one until delivery.
class EvictDelivered final : public Eviction {
 public:
  EvictDelivered(const TableParts& parts, bool rows_stand_alone);

  absl::Status CheckAdd(int64_t rows) const override;
  absl::Status CheckSample(int64_t windows) const override;

  bool HasRoom(int64_t rows) const override { return parts_.ring.room() >= rows; }
  // If the queue is full but cannot fill the sample, drops the unfinished windows of the streams
  // that have been silent longest.
  Room MakeRoom(int64_t rows, int64_t wanted) override;
  Run Claim(int64_t max_rows) override;

  void OnWindowComplete(std::span<const int64_t> ids) override;
  void OnStreamPassed(std::span<const int64_t> ids) override;
  void OnStreamClosed(std::span<const int64_t> waiting_ids) override;
  void OnDelivered(std::span<const int64_t> first_slots) override;

  void OnClear() override;
  std::optional<int64_t> CountUndrawable() const override {
    return parts_.windows.waiting_rows() + std::ssize(orphans_);
  }

  void AfterLoad(ArchiveReader& in) override;
  bool OnStreamsReopened(std::span<const int64_t> waiting_ids,
                         std::span<const int64_t> once_in_windows) override;
  bool WasInWindow(int64_t id) const override {
    return references_[parts_.ring.SlotOf(id)].was_in_window != 0;
  }

 private:
  struct References {
    uint32_t was_in_window : 1;
    uint32_t count : 31;
  };

  void AddWindowReference(int64_t slot);
  // `dropped` is the count that rises if the row leaves without having been in a window.
  void Release(int64_t slot, int64_t& dropped);
  void ReleaseIds(std::span<const int64_t> ids, int64_t& dropped);

  const TableParts parts_;
  const References of_new_row_;
  std::vector<References> references_;  // By slot.
  std::vector<int64_t> orphans_;        // The slots of loaded rows that are in no complete window.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_EVICTION_EVICT_DELIVERED_H_
