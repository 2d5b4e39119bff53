#include "python/bindings/buffer/batches.h"

#include <map>
#include <utility>

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/buffer/downloads.h"
#include "python/bindings/interop.h"
#include "rollpack/schema/block_layout.h"

namespace rollpack::python {
namespace {

// A Batch that Python owns. Batches on a GPU are indexed by address, for Tensor.record_stream. Made
// and destroyed under the GIL, which guards the index.
class HeldBatch : public Batch {
 public:
  explicit HeldBatch(Batch batch) : Batch(std::move(batch)) {
    if (!block().on_host()) ByEnd()[end()] = this;
  }
  ~HeldBatch() {
    if (!block().on_host()) ByEnd().erase(end());
  }
  HeldBatch(const HeldBatch&) = delete;
  HeldBatch& operator=(const HeldBatch&) = delete;

  // Null if no batch on a GPU holds the address.
  static HeldBatch* At(uintptr_t number) {
    const auto* const address = static_cast<const std::byte*>(AddressFrom(number));
    const auto found = ByEnd().upper_bound(address);
    const bool holds = found != ByEnd().end() && found->second->block().packed().data() <= address;
    return holds ? found->second : nullptr;
  }

 private:
  static std::map<const std::byte*, HeldBatch*>& ByEnd() {
    static auto& batches = *new std::map<const std::byte*, HeldBatch*>;
    return batches;
  }

  const std::byte* end() const { return std::to_address(block().packed().end()); }
};

// Keeps a block's memory pinned. The Python block keeps its Pin alive, and every view of the block
// keeps the block alive.
struct Pin {
  Memory memory;
};

Pin PinBlock(const Block& block, const OpenDevice& gpu) {
  const Memory pages(std::make_shared<Block>(block), block.packed().data());
  return {Check(WithoutGil(
      [&] { return gpu.device->Pin(pages, std::ssize(block.packed()), Device::InChild::kCopy); }))};
}

}  // namespace

nb::object ToPython(Batch batch) {
  nb::object held = nb::inst_alloc(nb::type<HeldBatch>());
  new (nb::inst_ptr<HeldBatch>(held)) HeldBatch(std::move(batch));
  nb::inst_mark_ready(held);
  return held;
}

void BindBatches(nb::module_& module) {
  nb::class_<HeldBatch>(module, "Batch")
      .def_static("at", HeldBatch::At, nb::rv_policy::reference)
      .def("fields", [](const HeldBatch& self) { return FieldsOf(self.block().spec()); })
      .def("use_on",
           [](const HeldBatch& self, uintptr_t stream) { Check(self.UseOn(AddressFrom(stream))); })
      .def("array",
           [](nb::pointer_and_handle<HeldBatch> self, size_t field, bool torch) {
             if (field >= self.p->block().spec().size()) throw nb::index_error();
             return FieldView(self.p->block(), field, torch, self.h);
           })
      .def("packed", [](nb::pointer_and_handle<HeldBatch> self, bool torch) {
        return PackedView(self.p->block(), torch, self.h);
      });

  const nb::class_<Pin> pin(module, "Pin");
  nb::class_<Block>(module, "Block")
      .def_static("create",
                  [](const nb::dict& fields, int64_t rows) {
                    return Check(Block::Create(SpecFrom(fields), rows, Check(Device::Open("cpu"))));
                  })
      .def("pin", PinBlock, nb::keep_alive<1, 0>())
      .def("starts", [](const Block& self) { return BlockOffsets(self.spec(), self.rows()); })
      .def("packed",
           [](nb::pointer_and_handle<Block> self) { return PackedView(*self.p, false, self.h); });
}

}  // namespace rollpack::python
