// Arrays in and out, with no copy. NumPy's go through its C API, which takes a tenth of the time
// of DLPack or the buffer protocol; a small batch is mostly that time.
#ifndef ROLLPACK_PYTHON_BINDINGS_ARRAYS_H_
#define ROLLPACK_PYTHON_BINDINGS_ARRAYS_H_

#include <optional>
#include <span>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "rollpack/block.h"
#include "rollpack/rows.h"

namespace rollpack::python {

namespace nb = nanobind;

// Must come before all below.
void ImportNumpy();

nb::dlpack::dtype DlpackTypeOf(DType dtype);

// Views of a block which keep `owner` alive: NumPy arrays, or for PyTorch DLPack capsules, which it
// takes in half the time of an object. NumPy has no bfloat16, and sees it as uint16.
nb::object FieldView(const Block& block, size_t field, bool torch, nb::handle owner);
nb::object PackedView(const Block& block, bool torch, nb::handle owner);

// A new NumPy array of int64, and its memory.
std::pair<nb::object, std::span<int64_t>> NewIds(int64_t count);

// A contiguous NumPy array in another type, as replay/convert.h has it.
nb::object Converted(nb::handle array, DType from, DType to);

// The values of None, or of a contiguous NumPy array of int64 or double that is a scalar or has
// `count` of them (any number, if that is negative). `name` is for errors.
template <typename T>
std::span<const T> PerRow(nb::handle array, int64_t count, const char* name);

// Holds on to a dict's NumPy arrays while C++ reads them.
class Borrowed {
 public:
  // Empty unless `arrays` has just the spec's fields, as arrays that can be read as they are.
  // With `converted`, uint16 stands for bfloat16.
  std::optional<Rows> RowsOf(const Spec& spec, std::span<const nb::object> names,
                             const nb::dict& arrays, bool converted);

 private:
  std::vector<nb::object> held_;
  std::vector<Column> columns_;
};

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_ARRAYS_H_
