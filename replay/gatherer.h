// Reads chosen rows out of a store, on the host.
#ifndef ROLLPACK_REPLAY_GATHERER_H_
#define ROLLPACK_REPLAY_GATHERER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "replay/recipe.h"
#include "replay/store.h"
#include "replay/workers.h"

namespace rollpack {

// Serves one caller at a time.
class Gatherer {
 public:
  // One field of some rows, to be written as a plain array.
  struct Fetch {
    size_t field;
    std::byte* to;
  };

  // `threads` is as for Workers.
  explicit Gatherer(int64_t threads = 1) : workers_(threads) {}

  // Splits rows into fields and expands their bits, for a batch that stays on the host.
  void Split(const Store& store, std::span<const int64_t> slots, std::span<const Fetch> fetches);

  // Copies rows as they are stored, for a batch that a device will unpack: a row for each slot,
  // and then the frames that the recipe needs, with UnpackJob::frames_follow_rows. A frame that
  // neighbouring rows share is copied once. Returns the bytes written.
  int64_t Stage(const Store& store, const Recipe& recipe, std::span<const int64_t> slots,
                std::byte* to);
  // The most that Stage writes for each window.
  static int64_t StagedBytes(const Layout& layout, const Recipe& recipe);

 private:
  // A field that is one short copy.
  struct Short {
    int64_t offset;
    int64_t bytes;
    std::byte* to;
  };
  struct FrameCopy {
    const std::byte* from;
    std::byte* to;
    int64_t bytes;
  };

  void SplitRange(const Store& store, std::span<const int64_t> slots, int64_t begin, int64_t end,
                  bool past_cache) const;
  // Lists the frames that staged rows name, gives each a place from `end` on, and rewrites the
  // rows' indexes. Returns the new end.
  int64_t PlaceFrames(const Store& store, const Recipe& recipe, int64_t rows, std::byte* staged,
                      int64_t end);

  Workers workers_;
  // Scratch.
  std::vector<Short> short_;
  std::vector<Fetch> encoded_;
  std::vector<FrameCopy> frames_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_GATHERER_H_
