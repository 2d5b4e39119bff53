// Several arrays in one allocation, so that one copy moves them all.
#ifndef ROLLPACK_BLOCK_H_
#define ROLLPACK_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/device.h"
#include "rollpack/spec.h"

namespace rollpack {

// Holds, for each field of a spec, one contiguous array of shape [rows, ...field's shape]. Each
// starts at a multiple of kAlignment. A Block is a handle: its copies share the memory.
class Block {
 public:
  static constexpr int64_t kAlignment = 64;

  // A zeroed block in host memory, pinned if `device` is a GPU.
  static absl::StatusOr<Block> Create(Spec spec, int64_t rows, std::shared_ptr<Device> device);
  // A block in the device's memory, with unspecified contents.
  static absl::StatusOr<Block> CreateOnDevice(Spec spec, int64_t rows,
                                              std::shared_ptr<Device> device);

  // Internal. Wraps existing device memory at `start` as a block of one field. `start` needs no
  // alignment.
  static absl::StatusOr<Block> View(Field field, int64_t rows, std::shared_ptr<Device> device,
                                    Memory start);

  // A new block of the same layout in the device's memory, with unspecified contents.
  absl::StatusOr<Block> AllocateOnDevice() const;
  // Internal. Returns the block that the device should read in place of this host block: the same
  // block on the CPU, and the result of AllocateOnDevice() on a GPU.
  absl::StatusOr<Block> DeviceTwin() const;

  // Starts one asynchronous copy, in any direction, to a block of the same layout. Keep both blocks
  // alive, and leave their contents alone, until `stream` has finished the copy.
  absl::Status CopyTo(const Block& to, Stream stream) const;

  const Spec& spec() const { return layout_->spec; }
  int64_t rows() const { return layout_->rows; }
  const std::shared_ptr<Device>& device() const { return layout_->device; }
  // Whether the host may read and write the memory.
  bool on_host() const { return on_host_; }

  std::span<std::byte> packed() const { return {memory_.get(), memory_.get() + layout_->bytes}; }
  int64_t offset(size_t field) const { return layout_->offsets[field]; }
  std::byte* data(size_t field) const { return memory_.get() + offset(field); }

  // A field's elements. Empty if there is no such field, or its elements are not the size of T.
  template <typename T>
  std::span<T> values(std::string_view name) const {
    const std::optional<size_t> field = spec().Find(name);
    if (!field || SizeOf(spec()[*field].dtype) != sizeof(T)) return {};
    return {reinterpret_cast<T*>(data(*field)),
            static_cast<size_t>(rows() * spec()[*field].elements())};
  }

 private:
  struct Layout {
    Spec spec;
    int64_t rows = 0;
    std::shared_ptr<Device> device;
    std::vector<int64_t> offsets = {};
    int64_t bytes = 0;
  };

  static absl::StatusOr<std::shared_ptr<const Layout>> LayOut(Spec spec, int64_t rows,
                                                              std::shared_ptr<Device> device);
  Block(std::shared_ptr<const Layout> layout, Memory memory, bool on_host);

  std::shared_ptr<const Layout> layout_;
  Memory memory_;
  bool on_host_;
};

}  // namespace rollpack

#endif  // ROLLPACK_BLOCK_H_
