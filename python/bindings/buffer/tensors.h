// A dict of PyTorch tensors, read through DLPack's C exchange API. That takes a tenth of the time
// of inspecting each tensor from Python, which would be most of the cost of a small add.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_TENSORS_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_TENSORS_H_

#include <optional>
#include <span>
#include <vector>

#include <nanobind/nanobind.h>

#include "rollpack/rows.h"

namespace rollpack::python {

namespace nb = nanobind;

// Keeps the tensors alive while C++ reads them.
struct Tensors {
  // Returns nullopt unless `arrays` has exactly the spec's fields, as contiguous tensors of the
  // fields' shapes and dtypes, all on the CPU or all on one GPU that rollpack can use. Also returns
  // nullopt if PyTorch is too old to have the exchange API.
  static std::optional<Tensors> Borrow(const Spec& spec, std::span<const nb::object> names,
                                       const nb::dict& arrays);

  int64_t count = 0;
  std::vector<DeviceArray> arrays;
  Origin origin;  // Has no device if the tensors are on the CPU.
  std::vector<nb::object> held;
};

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_TENSORS_H_
