#include "replay/feed/store_mirror.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// One CUDA thread block copies each piece, so long ranges are cut into pieces of this length.
constexpr int64_t kPieceBytes = 32 << 10;
constexpr uint64_t kMinPieces = 1024;

// Returns a list with room for `pieces` ranges. Lists that have become too small stay with their
// batch slot, as freeing their memory would wait for the whole GPU.
absl::StatusOr<const BatchSlot::RangeList*> RangeListFor(BatchSlot& slot, int64_t pieces) {
  std::vector<BatchSlot::RangeList>& lists = slot.range_lists;
  if (lists.empty() || lists.back().host.rows() < pieces) {
    const auto room = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(pieces, kMinPieces)));
    ASSIGN_OR_RETURN(Spec spec, Spec::Create({{"range", {2}, DType::kInt64}}));
    ASSIGN_OR_RETURN(Block host, Block::Create(std::move(spec), room, slot.block.device()));
    ASSIGN_OR_RETURN(Block on_device, host.DeviceTwin());
    lists.push_back({std::move(host), std::move(on_device)});
  }
  return &lists.back();
}

}  // namespace

absl::StatusOr<std::unique_ptr<StoreMirror>> StoreMirror::Create(std::shared_ptr<Device> device,
                                                                 Store& store,
                                                                 const std::byte* mapped) {
  absl::StatusOr<Memory> memory = device->Allocate(store.allocated_bytes());
  RETURN_IF_ERROR(
      About("the resident route needs the whole store on the device; use the mapped "
            "one or a smaller capacity",
            memory.status()));
  store.dirty_ranges().emplace(store.padding_slot());
  return std::unique_ptr<StoreMirror>(
      new StoreMirror(std::move(device), store, mapped, *std::move(memory)));
}

StoreMirror::StoreMirror(std::shared_ptr<Device> device, Store& store, const std::byte* mapped,
                         Memory memory)
    : device_(std::move(device)), store_(store), mapped_(mapped), memory_(std::move(memory)) {}

absl::StatusOr<int64_t> StoreMirror::Update(BatchSlot& slot, Stream stream) {
  DirtyRanges& dirty = *store_.dirty_ranges();
  const std::span<const ByteRange> ranges = dirty.Merged();
  if (ranges.empty()) return 0;
  store_.guard().StartDeviceRead(slot.copied, dirty.slots(), dirty.has_free_frames());
  int64_t read_by_kernel = 0;
  if (ranges.size() == 1) {
    const auto [begin, end] = ranges.front();
    RETURN_IF_ERROR(
        device_->Copy(memory_.get() + begin, store_.Row(0) + begin, end - begin, stream));
  } else {
    ASSIGN_OR_RETURN(read_by_kernel, SendScattered(ranges, slot, stream));
  }
  dirty.Clear();
  return read_by_kernel;
}

absl::StatusOr<int64_t> StoreMirror::SendScattered(std::span<const ByteRange> ranges,
                                                   BatchSlot& slot, Stream stream) {
  int64_t pieces = 0;
  int64_t bytes = 0;
  for (const auto [begin, end] : ranges) {
    pieces += RoundUp(end - begin, kPieceBytes) / kPieceBytes;
    bytes += end - begin;
  }
  ASSIGN_OR_RETURN(const BatchSlot::RangeList* const list, RangeListFor(slot, pieces));
  auto* next = reinterpret_cast<ByteRange*>(list->host.data(0));
  for (const auto [begin, end] : ranges) {
    for (int64_t at = begin; at < end; at += kPieceBytes) {
      *next++ = {at, std::min(at + kPieceBytes, end)};
    }
  }
  std::byte* const sent = list->on_device.data(0);
  RETURN_IF_ERROR(device_->Copy(sent, list->host.data(0), pieces * sizeof(ByteRange), stream));
  RETURN_IF_ERROR(device_->CopyRanges(
      {reinterpret_cast<const ByteRange*>(sent), pieces, mapped_, memory_.get()}, stream));
  return bytes;
}

}  // namespace rollpack
