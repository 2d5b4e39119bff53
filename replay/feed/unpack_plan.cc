#include "replay/feed/unpack_plan.h"

#include <algorithm>
#include <utility>

#include "rollpack/schema/block_layout.h"

namespace rollpack {
namespace {

using Source = UnpackPart::Source;
constexpr int64_t kTile = UnpackScratch::kTileBytes;

class Planner {
 public:
  // Adds one frame of a field to the plan. `part` says where the frame is stored, and `to` is its
  // offset in the batch for the first row. A frame that is too long for a tile is split.
  void AddFrame(UnpackPart part, const RowLayout::StoredField& stored, int64_t to) {
    const int64_t size = SizeOf(stored.dtype);
    const int64_t stride = stored.frames * stored.plain_frame_bytes();
    for (int64_t done = 0; done < stored.plain_frame_bytes(); done += kTile) {
      const int64_t written = std::min(kTile, stored.plain_frame_bytes() - done);
      const int64_t alignment_bits = (to + done) | stride | written | kWideWordBytes;
      const int64_t width = stored.is_plain ? alignment_bits & -alignment_bits : size;
      part.bytes = static_cast<int32_t>(stored.encoding->StoredBytes(written / size, stored.dtype));
      Add(part, {.to = to + done,
                 .stride = stride,
                 .value_of_set_bit = stored.encoding->ValueOfSetBit(stored.dtype),
                 .words = static_cast<int32_t>(written / width),
                 .width = static_cast<int32_t>(width)});
      part.offset += part.bytes;
    }
  }

  UnpackPlan Finish() && {
    for (size_t i = 0; i < plan_.parts.size(); ++i) {
      UnpackPart& part = plan_.parts[i];
      // A part that spans several cache lines is aligned to a line, so that threads that run
      // together read whole lines.
      constexpr int32_t kLine = UnpackScratch::kLine;
      part.alignment = part.bytes >= 4 * kLine ? kLine : kWideWordBytes;
      part.pitch = static_cast<int32_t>(RoundUp(part.bytes + part.alignment - 1, part.alignment));
      part.rows_per_tile = std::min({static_cast<int32_t>(kTile / written_[i]),
                                     UnpackScratch::kBytes / part.pitch, UnpackScratch::kThreads});
      part.first_tile = plan_.tiles;
      plan_.tiles += (part.rows + part.rows_per_tile - 1) / part.rows_per_tile;
      if (part.source != Source::kComputedField) plan_.stored_bytes += part.rows * part.bytes;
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
  std::vector<int64_t> written_;  // For each part, how many bytes of the batch one row fills.
};

}  // namespace

UnpackPlan UnpackPlan::Create(const Store& store, const GatherPlan& gather_plan, const Block& batch,
                              const Spec& computed_fields) {
  Planner planner;
  const int64_t rows = batch.rows() * gather_plan.length;
  // Plan the fields that are stored in the row first. Only consecutive fields can share a part, so
  // a pooled frame between two of them would split the part.
  for (int64_t wanted = 0; wanted < gather_plan.lists; ++wanted) {
    for (const auto& [field, list] : gather_plan.fetches) {
      const RowLayout::StoredField& stored = store.layout().fields[field];
      if (stored.pool || list != wanted) continue;
      planner.AddFrame({.first_entry = list * rows, .rows = rows, .offset = stored.offset}, stored,
                       batch.offset(field));
    }
  }
  for (const auto& [field, list] : gather_plan.fetches) {
    const RowLayout::StoredField& stored = store.layout().fields[field];
    for (int64_t k = 0; stored.pool && k < stored.frames; ++k) {
      planner.AddFrame({.source = Source::kFrame,
                        .first_entry = list * rows,
                        .rows = rows,
                        .stride = stored.frame_bytes,
                        .pool = store.Frame(stored, 0) - store.Row(0),
                        .index_offset = stored.offset + k * FramePool::kIndexBytes},
                       stored, batch.offset(field) + k * stored.plain_frame_bytes());
    }
  }
  const std::vector<int64_t> offsets = BlockOffsets(computed_fields, batch.rows());
  for (const Field& computed_field : gather_plan.computed_fields) {
    planner.AddFrame({.source = Source::kComputedField,
                      .rows = batch.rows(),
                      .offset = offsets[*computed_fields.Find(computed_field.name)],
                      .stride = computed_field.bytes()},
                     RowLayout::StoredField::Of(computed_field),
                     batch.offset(*batch.spec().Find(computed_field.name)));
  }
  return std::move(planner).Finish();
}

}  // namespace rollpack
