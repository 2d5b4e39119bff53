#include "replay/unpack_plan.h"

#include <algorithm>
#include <utility>

#include "replay/bits.h"

namespace rollpack {
namespace {

using Source = UnpackPart::Source;
constexpr int64_t kTile = UnpackScratch::kTileBytes;

class Planner {
 public:
  // Adds one frame of a field, which `part` finds and which goes to `to` in the first row. The
  // frame is cut where it is too long for a tile.
  void AddFrame(UnpackPart part, const Layout::Place& place, int64_t to) {
    const int64_t size = SizeOf(place.dtype);
    const int64_t stride = place.frames * place.plain_frame_bytes();
    for (int64_t done = 0; done < place.plain_frame_bytes(); done += kTile) {
      const int64_t written = std::min(kTile, place.plain_frame_bytes() - done);
      const int64_t all = (to + done) | stride | written | kWideWordBytes;
      const int64_t width = place.bits ? size : all & -all;
      part.bytes = static_cast<int32_t>(place.bits ? BytesForBits(written / size) : written);
      Add(part, {.to = to + done,
                 .stride = stride,
                 .one = place.bits ? PatternOfOne(place.dtype) : 0,
                 .words = static_cast<int32_t>(written / width),
                 .width = static_cast<int32_t>(width)});
      part.offset += part.bytes;
    }
  }

  UnpackPlan Finish() && {
    for (size_t i = 0; i < plan_.parts.size(); ++i) {
      UnpackPart& part = plan_.parts[i];
      // Where a part spans several lines, the threads that run together read whole ones.
      constexpr int32_t kLine = UnpackScratch::kLine;
      part.alignment = part.bytes >= 4 * kLine ? kLine : kWideWordBytes;
      part.pitch = static_cast<int32_t>(RoundUp(part.bytes + part.alignment - 1, part.alignment));
      part.rows_per_tile = std::min({static_cast<int32_t>(kTile / written_[i]),
                                     UnpackScratch::kBytes / part.pitch, UnpackScratch::kThreads});
      part.first_tile = plan_.tiles;
      plan_.tiles += (part.rows + part.rows_per_tile - 1) / part.rows_per_tile;
      if (part.source != Source::kNote) plan_.stored_bytes += part.rows * part.bytes;
    }
    return std::move(plan_);
  }

 private:
  // Fields that lie close in a row share a part, so that they are read together.
  bool JoinsLast(const UnpackPart& part, int64_t written) const {
    if (plan_.parts.empty() || part.source != Source::kRow) return false;
    const UnpackPart& last = plan_.parts.back();
    return last.source == Source::kRow && last.first_entry == part.first_entry &&
           part.offset - (last.offset + last.bytes) <= UnpackScratch::kLine &&
           part.offset + part.bytes - last.offset <= kTile && written_.back() + written <= kTile;
  }

  void Add(const UnpackPart& part, UnpackMove move) {
    const int64_t written = move.words * move.width;
    if (!JoinsLast(part, written)) {
      plan_.parts.push_back(part);
      plan_.parts.back().first_move = static_cast<int32_t>(plan_.moves.size());
      written_.push_back(0);
    }
    UnpackPart& last = plan_.parts.back();
    move.from = static_cast<int32_t>(part.offset - last.offset);
    last.bytes = move.from + part.bytes;
    ++last.moves;
    written_.back() += written;
    plan_.moves.push_back(move);
  }

  UnpackPlan plan_;
  std::vector<int64_t> written_;  // For each part, the bytes that one row of it becomes.
};

}  // namespace

UnpackPlan UnpackPlan::Create(const Store& store, const Recipe& recipe, const Block& batch,
                              const Block& ticket) {
  Planner planner;
  const int64_t rows = batch.rows() * recipe.length;
  // Fields of the row come first, as a frame between two of them would keep them apart.
  for (int64_t wanted = 0; wanted < recipe.lists; ++wanted) {
    for (const auto& [field, list] : recipe.fetches) {
      const Layout::Place& place = store.layout().places[field];
      if (place.pool || list != wanted) continue;
      planner.AddFrame({.first_entry = list * rows, .rows = rows, .offset = place.offset}, place,
                       batch.offset(field));
    }
  }
  for (const auto& [field, list] : recipe.fetches) {
    const Layout::Place& place = store.layout().places[field];
    for (int64_t k = 0; place.pool && k < place.frames; ++k) {
      planner.AddFrame({.source = Source::kFrame,
                        .first_entry = list * rows,
                        .rows = rows,
                        .stride = place.frame_bytes,
                        .pool = store.Frame(place, 0) - store.Row(0),
                        .index_offset = place.offset + k * FramePool::kIndexBytes},
                       place, batch.offset(field) + k * place.plain_frame_bytes());
    }
  }
  for (const Field& note : recipe.notes) {
    planner.AddFrame({.source = Source::kNote,
                      .rows = batch.rows(),
                      .offset = ticket.offset(*ticket.spec().Find(note.name)),
                      .stride = note.bytes()},
                     {.dtype = note.dtype, .frame_elements = note.elements()},
                     batch.offset(*batch.spec().Find(note.name)));
  }
  return std::move(planner).Finish();
}

}  // namespace rollpack
