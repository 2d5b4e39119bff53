#include "rollpack/block.h"

#include <utility>

#include "replay/device/pages.h"
#include "rollpack/replay/host_device.h"
#include "rollpack/schema/block_layout.h"
#include "rollpack/schema/status.h"

namespace rollpack {

Block::Block(std::shared_ptr<const Layout> layout, Memory memory, bool on_host)
    : layout_(std::move(layout)), memory_(std::move(memory)), on_host_(on_host) {}

absl::StatusOr<std::shared_ptr<const Block::Layout>> Block::LayOut(Spec spec, int64_t rows,
                                                                   std::shared_ptr<Device> device) {
  if (rows < 0) return Invalid("a block needs 0 rows or more, got ", rows);
  if (spec.size() == 0 || device == nullptr) return Invalid("a block needs fields and a device");
  // Small blocks skip the check, as reading the system's memory limits takes longer than allocating
  // them.
  constexpr double kMaxUncheckedBytes = 1 << 28;
  if (const double bytes = static_cast<double>(rows) * static_cast<double>(spec.row_bytes());
      bytes > kMaxUncheckedBytes) {
    RETURN_IF_ERROR(About(absl::StrCat("a block of ", rows, " rows"), CheckMemoryHolds(bytes)));
  }
  auto layout = std::make_shared<Layout>(Layout{std::move(spec), rows, std::move(device)});
  static_assert(kAlignment == kBlockAlignment);
  layout->offsets = BlockOffsets(layout->spec, rows);
  layout->bytes = layout->offsets.back();
  return layout;
}

absl::StatusOr<Block> Block::Create(Spec spec, int64_t rows, std::shared_ptr<Device> device) {
  ASSIGN_OR_RETURN(auto layout, LayOut(std::move(spec), rows, std::move(device)));
  ASSIGN_OR_RETURN(Memory memory, layout->device->AllocateHost(RoundUp(layout->bytes, kAlignment)));
  return Block(std::move(layout), std::move(memory), /*on_host=*/true);
}

absl::StatusOr<Block> Block::CreateOnDevice(Spec spec, int64_t rows,
                                            std::shared_ptr<Device> device) {
  ASSIGN_OR_RETURN(auto layout, LayOut(std::move(spec), rows, std::move(device)));
  return Block(std::move(layout), nullptr, /*on_host=*/false).AllocateOnDevice();
}

absl::StatusOr<Block> Block::View(Field field, int64_t rows, std::shared_ptr<Device> device,
                                  Memory start) {
  const int64_t bytes = rows * field.bytes();
  const bool on_host = device->is_host();
  ASSIGN_OR_RETURN(Spec spec, Spec::Create({std::move(field)}));
  return Block(
      std::make_shared<Layout>(Layout{std::move(spec), rows, std::move(device), {0, bytes}, bytes}),
      std::move(start), on_host);
}

absl::StatusOr<Block> Block::AllocateOnDevice() const {
  ASSIGN_OR_RETURN(Memory memory, device()->Allocate(RoundUp(layout_->bytes, kAlignment)));
  return Block(layout_, std::move(memory), device()->is_host());
}

absl::StatusOr<Block> Block::DeviceTwin() const {
  if (device()->is_host()) return *this;
  return AllocateOnDevice();
}

absl::Status Block::CopyTo(const Block& to, Stream stream) const {
  if (to.layout_ != layout_) {
    if (to.rows() != rows()) return Invalid("cannot copy ", rows(), " rows into ", to.rows());
    RETURN_IF_ERROR(to.spec().Expect(spec()));
  }
  Device& copying_device = device()->is_host() ? *to.device() : *device();
  return copying_device.Copy(to.memory_.get(), memory_.get(), layout_->bytes, stream);
}

}  // namespace rollpack
