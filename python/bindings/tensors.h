// A dict of PyTorch tensors, read through DLPack's C exchange API. That takes a tenth of the time
// of asking each in Python, and a small add is mostly that time.
#ifndef ROLLPACK_PYTHON_BINDINGS_TENSORS_H_
#define ROLLPACK_PYTHON_BINDINGS_TENSORS_H_

#include <optional>
#include <span>
#include <vector>

#include <nanobind/nanobind.h>

#include "rollpack/rows.h"

namespace rollpack::python {

namespace nb = nanobind;

// Holds on to the tensors while C++ reads them.
struct Tensors {
  // Empty unless `arrays` has just the spec's fields, as contiguous batches of their types, all on
  // the CPU or all on one GPU; and PyTorch is new enough to have that API.
  static std::optional<Tensors> Borrow(const Spec& spec, std::span<const nb::object> names,
                                       const nb::dict& arrays);

  int64_t count = 0;
  std::vector<DeviceArray> arrays;
  Origin origin;  // Has no device if they are on the CPU.
  std::vector<nb::object> held;
};

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_TENSORS_H_
