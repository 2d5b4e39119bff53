// Passes arrays between Python and C++ with no copy. NumPy arrays go through NumPy's C API, which
// takes a tenth of the time of DLPack or the buffer protocol. That overhead is most of the cost of
// a small batch.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_ARRAYS_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_ARRAYS_H_

#include <optional>
#include <span>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "rollpack/block.h"
#include "rollpack/rows.h"

namespace rollpack::python {

namespace nb = nanobind;

// Must be called before any other function in this file.
void ImportNumpy();

nb::dlpack::dtype DlpackTypeOf(DType dtype);

// Views of a block that keep `owner` alive. They are NumPy arrays or, with `torch`, DLPack
// capsules, which PyTorch imports in half the time of an object with __dlpack__. NumPy has no
// bfloat16, and sees it as uint16.
nb::object FieldView(const Block& block, size_t field, bool torch, nb::handle owner);
nb::object PackedView(const Block& block, bool torch, nb::handle owner);

// A new NumPy array of int64, and its memory.
std::pair<nb::object, std::span<int64_t>> NewIds(int64_t count);

// Converts a contiguous NumPy array to a new array of another dtype, by the rules in
// replay/include/rollpack/replay/convert.h.
nb::object Converted(nb::handle array, DType from, DType to);

// The values of a contiguous NumPy array of int64 or double; empty for None. The array must be a
// scalar or have `count` values. A negative `count` allows any number. `name` is for errors.
template <typename T>
std::span<const T> PerRow(nb::handle array, int64_t count, const char* name);

// Keeps a dict's NumPy arrays alive while C++ reads them.
class BorrowedArrays {
 public:
  // Returns nullopt unless `arrays` has exactly the spec's fields, as arrays that need no
  // conversion. `names` is NamesOf(spec). With `converted`, uint16 stands for bfloat16.
  std::optional<Rows> RowsOf(const Spec& spec, std::span<const nb::object> names,
                             const nb::dict& arrays, bool converted);
  // As RowsOf, for a few values that need converting, or for one row that has no axis of rows.
  // Takes NumPy's arrays and scalars, and Python's numbers. Returns nullopt where a conversion
  // fails, so that Python explains the fault.
  std::optional<Rows> ConvertedRowsOf(const Spec& spec, std::span<const nb::object> names,
                                      const nb::dict& values);

 private:
  std::vector<nb::object> held_;
  std::vector<Column> columns_;
  std::vector<std::byte> converted_;
};

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_ARRAYS_H_
