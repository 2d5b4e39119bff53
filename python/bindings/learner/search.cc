// TreeSearch, for rollpack/_search.py. That file has checked the tensors whose addresses it passes.

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "python/bindings/interop.h"
#include "python/bindings/learner/learner.h"
#include "rollpack/learner/tree_search.h"

namespace rollpack::python {
namespace {

template <typename T>
T* ArrayAt(uintptr_t address) {
  return static_cast<T*>(AddressFrom(address));
}

// The addresses of the logits, the values and the mask.
using PredictionAddresses = std::array<uintptr_t, 3>;

Predictions PredictionsAt(const TreeSearch& search, const PredictionAddresses& at) {
  return {ArrayAt<float>(at[0]), search.options.actions, ArrayAt<float>(at[1]), 1,
          ArrayAt<bool>(at[2])};
}

}  // namespace

void BindSearch(nb::module_& module) {
  nb::class_<TreeOptions>(module, "TreeOptions")
      .def(nb::init<int32_t, int32_t, int32_t, int32_t, float>())
      .def("memory_bytes", &TreeSearch::BytesFor);
  nb::class_<TreeSearch>(module, "TreeSearch")
      .def("__init__",
           [](TreeSearch* self, const TreeOptions& options, const std::string& device,
              uintptr_t stream, uintptr_t memory, uintptr_t noise) {
             new (self) TreeSearch{options, Check(OpenOnce(device)), AddressFrom(stream),
                                   ArrayAt<std::byte>(memory), ArrayAt<float>(noise)};
           })
      .def("start",
           [](const TreeSearch& self, const PredictionAddresses& roots) {
             Check(WithoutGil([&] { return self.Start(PredictionsAt(self, roots)); }));
           })
      .def("select",
           [](const TreeSearch& self, int32_t simulation, uintptr_t states, uintptr_t actions) {
             Check(WithoutGil([&] {
               return self.Select(simulation, ArrayAt<int64_t>(states), ArrayAt<int64_t>(actions));
             }));
           })
      .def("expand",
           [](const TreeSearch& self, int32_t simulation, const PredictionAddresses& leaves,
              uintptr_t rewards, uintptr_t discounts) {
             Check(WithoutGil([&] {
               return self.Expand(simulation, PredictionsAt(self, leaves),
                                  {ArrayAt<float>(rewards), ArrayAt<float>(discounts)});
             }));
           })
      .def("finish", [](const TreeSearch& self, uintptr_t actions, uintptr_t weights,
                        uintptr_t values, uintptr_t visits) {
        Check(WithoutGil([&] {
          return self.Finish({ArrayAt<int64_t>(actions), nullptr, ArrayAt<float>(weights),
                              ArrayAt<float>(values), ArrayAt<int32_t>(visits)});
        }));
      });
}

}  // namespace rollpack::python
