#include "replay/feed/upload_block.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "replay/feed/unpack_plan.h"
#include "replay/gather/gatherer.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Writes the unpack plan at the start of the upload block, so that the batch slot's first copy
// sends it, and allocates the upload block's counterpart on the device.
absl::StatusOr<BatchSlot::Unpacking> PrepareUnpacking(const UnpackPlan& plan, int64_t row_bytes,
                                                      const Block& block, const Block& upload) {
  const auto parts = std::as_bytes(std::span(plan.parts));
  if (upload.rows() > 0) {
    std::byte* const after_parts = std::ranges::copy(parts, upload.data(0)).out;
    std::ranges::copy(std::as_bytes(std::span(plan.moves)), after_parts);
  }
  ASSIGN_OR_RETURN(const Block on_device, upload.DeviceTwin());
  ASSIGN_OR_RETURN(const std::byte* const mapped, upload.device()->Map(upload.packed().data()));
  const UnpackJob job = {
      .parts = reinterpret_cast<const UnpackPart*>(on_device.data(0)),
      .moves = reinterpret_cast<const UnpackMove*>(on_device.data(0) + parts.size()),
      .part_count = static_cast<int32_t>(plan.parts.size()),
      .tiles = plan.tiles,
      .row_bytes = row_bytes,
      .to = block.packed().data()};
  return BatchSlot::Unpacking{on_device, mapped, job, plan.stored_bytes};
}

}  // namespace

absl::StatusOr<BatchSlot> CreateBatchSlot(const std::shared_ptr<Device>& device, const Store& store,
                                          const GatherPlan& plan, Route route, int64_t windows) {
  if (route == Route::kStaged && device->is_host()) {
    ASSIGN_OR_RETURN(const Block block, Block::Create(plan.batch, windows, device));
    return BatchSlot{route, block, block};
  }
  std::vector<Field> fields = plan.computed_fields;
  fields.push_back({upload_block::kRowList, {plan.lists * plan.length}, DType::kInt32});
  const int64_t staged = Gatherer::MaxStagedBytes(store.layout(), plan);
  if (route == Route::kStaged)
    fields.push_back({upload_block::kStagedRows, {staged}, DType::kUint8});
  // The kernel holds a row's position in 31 bits, and a staged frame's position, counted in wide
  // words, in 32 bits.
  if (windows > INT32_MAX / (plan.lists * plan.length) ||
      (route == Route::kStaged && windows > UINT32_MAX * kWideWordBytes / staged)) {
    return absl::ResourceExhaustedError(absl::StrCat("a batch of ", windows, " is too large"));
  }
  ASSIGN_OR_RETURN(const Spec after_unpack_plan, Spec::Create(fields));
  ASSIGN_OR_RETURN(Block block, Block::CreateOnDevice(plan.batch, windows, device));
  const UnpackPlan unpack = UnpackPlan::Create(store, plan, block, after_unpack_plan);
  // A block's fields are sized per row, so the unpack plan's bytes are divided among the windows.
  fields.insert(fields.begin(),
                {"@plan", {unpack.bytes() / std::max<int64_t>(windows, 1) + 1}, DType::kUint8});
  ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(fields)));
  ASSIGN_OR_RETURN(Block upload, Block::Create(std::move(spec), windows, device));
  ASSIGN_OR_RETURN(BatchSlot::Unpacking unpacking,
                   PrepareUnpacking(unpack, store.layout().row_bytes, block, upload));
  return BatchSlot{route, std::move(block), std::move(upload), std::move(unpacking)};
}

}  // namespace rollpack
