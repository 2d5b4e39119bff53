// Copies chosen rows out of a store, on the host.
#ifndef ROLLPACK_REPLAY_GATHER_GATHERER_H_
#define ROLLPACK_REPLAY_GATHER_GATHERER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "replay/store/store.h"
#include "replay/windows/gather_plan.h"
#include "rollpack/replay/worker_pool.h"

namespace rollpack {

// Serves one caller at a time. The caller keeps the rows from being overwritten meanwhile.
class Gatherer {
 public:
  // One field of some rows, to be written as a plain array.
  struct Fetch {
    size_t field;
    std::byte* to;
  };

  // The positions in a list of slots that one call copies. Empty stands for the whole list.
  using Positions = std::span<const int32_t>;

  // `threads` is as for WorkerPool.
  explicit Gatherer(int64_t threads = 1) : workers_(threads) {}

  // Splits rows into fields and decodes them, for a batch that stays on the host.
  void Split(const Store& store, std::span<const int64_t> slots, std::span<const Fetch> fetches,
             Positions positions = {});

  // Copies rows as they are stored, for a batch that a device will unpack. Only frames that a codec
  // has packed are restored here. `to` gets a row for each
  // slot, followed by the frames that the plan needs: see UnpackJob::frames_follow_rows. A frame
  // that neighbouring rows share is copied once. `positions` apply to each of the plan's lists.
  // `staged_bytes` is what the previous call for this batch returned, or 0. Returns how many bytes
  // of `to` are now in use.
  int64_t Stage(const Store& store, const GatherPlan& plan, std::span<const int64_t> slots,
                Positions positions, std::byte* to, int64_t staged_bytes);
  // The most bytes that Stage uses for each window.
  static int64_t MaxStagedBytes(const RowLayout& layout, const GatherPlan& plan);

 private:
  // A field that takes one short copy.
  struct ShortField {
    int64_t offset;
    int64_t bytes;
    std::byte* to;
  };
  struct FrameCopy {
    const std::byte* from;
    std::byte* to;
    int64_t bytes;
    const Frames* packed;  // If not null, `frame` is read from there instead.
    Frames::Index frame;
  };
  struct Selection;

  void SplitRange(const Store& store, Selection rows, int64_t begin, int64_t end,
                  bool past_cache) const;
  void SplitShortRows(const Store& store, Selection rows, int64_t begin, int64_t end) const;
  // Lists the frames that the staged rows name, gives each frame a place from byte `end` on, and
  // rewrites the rows' frame indexes. Returns the new end.
  int64_t PlaceFrames(const Store& store, const GatherPlan& plan, Selection rows, std::byte* staged,
                      int64_t end);
  void CopyFrames(int64_t bytes);

  WorkerPool workers_;
  // Scratch.
  std::vector<ShortField> short_fields_;
  std::vector<Fetch> other_fields_;
  std::vector<FrameCopy> frames_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_GATHER_GATHERER_H_
