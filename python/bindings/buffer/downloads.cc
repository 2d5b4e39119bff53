#include "python/bindings/buffer/downloads.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/interop.h"

namespace rollpack::python {

DeviceArray ArrayFrom(nb::handle description) {
  if (description.is_none()) return {};
  const auto parts = nb::cast<nb::tuple>(description);
  return {AddressFrom(nb::cast<uintptr_t>(parts[0])), nb::cast<int64_t>(parts[1]),
          static_cast<DType>(nb::cast<uint8_t>(parts[2])), nb::cast<bool>(parts[3])};
}

DescribedRows::DescribedRows(int64_t count, const nb::list& descriptions) : count_(count) {
  arrays_.reserve(descriptions.size());
  for (const nb::handle description : descriptions) arrays_.push_back(ArrayFrom(description));
}

DeviceRows DescribedRows::rows() const {
  const size_t columns = arrays_.size() - 3;
  return {count_, std::span(arrays_).first(columns), arrays_[columns], arrays_[columns + 1],
          arrays_[columns + 2]};
}

void BindDownloads(nb::module_& module) {
  nb::class_<OpenDevice>(module, "Device")
      .def("__init__",
           [](OpenDevice* self, const std::string& name) {
             new (self) OpenDevice{Check(OpenOnce(name))};
           })
      .def("record", [](const OpenDevice& self, uintptr_t stream) {
        std::unique_ptr<Event> event = Check(self.device->CreateEvent());
        Check(event->Record(AddressFrom(stream)));
        return event;
      });

  // Unlike PyTorch's events, an Event can be waited for and destroyed in a forked child. There it
  // counts as complete.
  nb::class_<Event>(module, "Event").def("wait", [](Event& self) {
    Check(Interruptibly(std::nullopt, [&](Timeout slice) {
      return self.WaitFor(*slice).value_or(true) ? absl::OkStatus()
                                                 : absl::DeadlineExceededError("");
    }));
  });

  nb::class_<FutureIds>(module, "FutureIds").def("get", [](const FutureIds& self) {
    Check(Interruptibly(std::nullopt, [&](Timeout slice) {
      return self.wait_for(*slice) == std::future_status::ready ? self.get().status()
                                                                : absl::DeadlineExceededError("");
    }));
    const auto [array, ids] = NewIds(std::ssize(*self.get()));
    std::ranges::copy(*self.get(), ids.begin());
    return array;
  });
}

}  // namespace rollpack::python
