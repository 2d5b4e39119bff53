#include "python/bindings/buffer/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <algorithm>
#include <array>

#include <numpy/arrayobject.h>

#include "python/bindings/interop.h"
#include "rollpack/replay/convert.h"
#include "rollpack/schema/status.h"

namespace rollpack::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypeNames {
  Code dlpack;
  int numpy;
};

// In the order of DType.
constexpr std::array<TypeNames, 13> kTypes = {{{Code::Bool, NPY_BOOL},
                                               {Code::Int, NPY_INT8},
                                               {Code::UInt, NPY_UINT8},
                                               {Code::Int, NPY_INT16},
                                               {Code::UInt, NPY_UINT16},
                                               {Code::Int, NPY_INT32},
                                               {Code::UInt, NPY_UINT32},
                                               {Code::Int, NPY_INT64},
                                               {Code::UInt, NPY_UINT64},
                                               {Code::Float, NPY_FLOAT16},
                                               {Code::Bfloat, NPY_UINT16},
                                               {Code::Float, NPY_FLOAT32},
                                               {Code::Float, NPY_FLOAT64}}};

const TypeNames& TypeNamesOf(DType dtype) { return kTypes[static_cast<size_t>(dtype)]; }

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object Owned(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

nb::object View(const Block& block, std::byte* data, std::span<const int64_t> shape, DType dtype,
                bool torch, nb::handle owner) {
  if (!torch) {
    nb::object array = Owned(PyArray_SimpleNewFromData(static_cast<int>(shape.size()), shape.data(),
                                                       TypeNamesOf(dtype).numpy, data));
    PyArray_SetBaseObject(AsArray(array), owner.inc_ref().ptr());
    return array;
  }
  const bool on_gpu = !block.on_host();
  return nb::cast(nb::ndarray<>(data, shape.size(), reinterpret_cast<const size_t*>(shape.data()),
                                owner, nullptr, DlpackTypeOf(dtype),
                                on_gpu ? nb::device::cuda::value : nb::device::cpu::value,
                                on_gpu ? block.device()->index() : 0));
}

bool IsArrayOf(nb::handle array, DType dtype) {
  return PyArray_CheckExact(array.ptr()) && PyArray_ISNOTSWAPPED(AsArray(array)) &&
         (PyArray_TYPE(AsArray(array)) == TypeNamesOf(dtype).numpy ||
          PyArray_EquivTypenums(PyArray_TYPE(AsArray(array)), TypeNamesOf(dtype).numpy) != 0);
}

// Whether each row of the array is one contiguous value of the field's shape.
bool HasRowsOf(PyArrayObject* array, const Field& field) {
  if (PyArray_NDIM(array) != std::ssize(field.shape) + 1) return false;
  int64_t stride = SizeOf(field.dtype);
  for (int axis = PyArray_NDIM(array) - 1; axis > 0; --axis) {
    const int64_t extent = field.shape[axis - 1];
    if (PyArray_DIM(array, axis) != extent) return false;
    if (extent > 1 && PyArray_STRIDE(array, axis) != stride && PyArray_DIM(array, 0) > 0)
      return false;
    stride *= extent;
  }
  return true;
}

// A NumPy array or scalar or a Python number, as a contiguous array. Null for anything else.
nb::object SmallArrayOf(PyObject* value) {
  if (value == nullptr) return {};
  if (PyArray_CheckExact(value))
    return PyArray_IS_C_CONTIGUOUS(AsArray(value)) ? nb::borrow(value) : nb::object();
  const bool is_number = PyFloat_CheckExact(value) || PyLong_CheckExact(value) ||
                         PyBool_Check(value) || PyArray_IsScalar(value, Generic);
  return is_number ? Owned(PyArray_FROM_O(value)) : nb::object();
}

std::optional<DType> DTypeOf(nb::handle array) {
  if (!PyArray_ISNOTSWAPPED(AsArray(array))) return std::nullopt;
  // uint16 comes before bfloat16, which has the same NumPy type.
  const auto* const found =
      std::ranges::find(kTypes, PyArray_TYPE(AsArray(array)), &TypeNames::numpy);
  if (found == kTypes.end()) return std::nullopt;
  return static_cast<DType>(found - kTypes.begin());
}

}  // namespace

void ImportNumpy() {
  if (_import_array() != 0) throw nb::python_error();
}

nb::dlpack::dtype DlpackTypeOf(DType dtype) {
  return {static_cast<uint8_t>(TypeNamesOf(dtype).dlpack), static_cast<uint8_t>(8 * SizeOf(dtype)),
          1};
}

nb::object FieldView(const Block& block, size_t field, bool torch, nb::handle owner) {
  const Field& type = block.spec()[field];
  std::array<int64_t, Spec::kMaxRank + 1> shape = {block.rows()};
  std::ranges::copy(type.shape, shape.begin() + 1);
  return View(block, block.data(field), {shape.data(), type.shape.size() + 1}, type.dtype, torch,
              owner);
}

nb::object PackedView(const Block& block, bool torch, nb::handle owner) {
  const int64_t bytes = std::ssize(block.packed());
  return View(block, block.packed().data(), {&bytes, 1}, DType::kUint8, torch, owner);
}

std::pair<nb::object, std::span<int64_t>> NewIds(int64_t count) {
  nb::object array = Owned(PyArray_SimpleNew(1, &count, NPY_INT64));
  const std::span ids(static_cast<int64_t*>(PyArray_DATA(AsArray(array))), count);
  return {std::move(array), ids};
}

nb::object Converted(nb::handle array, DType from, DType to) {
  if (!IsArrayOf(array, from) || !PyArray_IS_C_CONTIGUOUS(AsArray(array))) {
    Check(Invalid("expected a contiguous array of ", NameOf(from)));
  }
  PyArrayObject* const given = AsArray(array);
  nb::object result =
      Owned(PyArray_SimpleNew(PyArray_NDIM(given), PyArray_DIMS(given), TypeNamesOf(to).numpy));
  const int64_t size = PyArray_SIZE(given);
  Check(WithoutGil([&] {
    return Convert(static_cast<const std::byte*>(PyArray_DATA(given)), from, size,
                   static_cast<std::byte*>(PyArray_DATA(AsArray(result))), to);
  }));
  return result;
}

template <typename T>
std::span<const T> PerRow(nb::handle array, int64_t count, const char* name) {
  if (array.is_none()) return {};
  if (!IsArrayOf(array, std::is_integral_v<T> ? DType::kInt64 : DType::kFloat64) ||
      !PyArray_ISCARRAY_RO(AsArray(array))) {
    Check(Invalid(name, ": expected an aligned array"));
  }
  const int64_t size = PyArray_SIZE(AsArray(array));
  if (PyArray_NDIM(AsArray(array)) > 0 && count >= 0 && size != count) {
    Check(Invalid(name, ": got ", size, " for ", count, " rows"));
  }
  return {static_cast<const T*>(PyArray_DATA(AsArray(array))), static_cast<size_t>(size)};
}
template std::span<const int64_t> PerRow(nb::handle, int64_t, const char*);
template std::span<const double> PerRow(nb::handle, int64_t, const char*);

std::optional<Rows> BorrowedArrays::RowsOf(const Spec& spec, std::span<const nb::object> names,
                                           const nb::dict& arrays, bool converted) {
  if (spec.size() == 0 || arrays.size() != spec.size()) return std::nullopt;
  int64_t count = 0;
  held_.resize(spec.size());
  columns_.resize(spec.size());
  for (size_t i = 0; i < spec.size(); ++i) {
    held_[i] = nb::borrow(PyDict_GetItem(arrays.ptr(), names[i].ptr()));
    PyArrayObject* const array = AsArray(held_[i]);
    if (array == nullptr || (spec[i].dtype == DType::kBfloat16 && !converted) ||
        !IsArrayOf(held_[i], spec[i].dtype) || !HasRowsOf(array, spec[i]) ||
        (i > 0 && PyArray_DIM(array, 0) != count)) {
      return std::nullopt;
    }
    count = PyArray_DIM(array, 0);
    columns_[i] = {PyArray_DATA(array), PyArray_STRIDE(array, 0)};
  }
  return Rows{count, columns_};
}

std::optional<Rows> BorrowedArrays::ConvertedRowsOf(const Spec& spec,
                                                    std::span<const nb::object> names,
                                                    const nb::dict& values) {
  constexpr int64_t kMaxBytes = 1 << 18;  // The conversion holds the GIL.
  if (spec.size() == 0 || values.size() != spec.size()) return std::nullopt;
  held_.resize(spec.size());
  columns_.resize(spec.size());
  int64_t count = 1;
  int row_axes = 0;
  for (size_t i = 0; i < spec.size(); ++i) {
    held_[i] = SmallArrayOf(PyDict_GetItem(values.ptr(), names[i].ptr()));
    const std::optional<DType> dtype = held_[i].is_valid() ? DTypeOf(held_[i]) : std::nullopt;
    if (!dtype) return std::nullopt;
    PyArrayObject* const array = AsArray(held_[i]);
    const std::span<const int64_t> shape(PyArray_DIMS(array), PyArray_NDIM(array));
    const auto axes = static_cast<int>(std::ssize(shape) - std::ssize(spec[i].shape));
    if (i == 0) {
      row_axes = axes;
      if (axes == 1) count = shape[0];
      if (count > kMaxBytes / spec.row_bytes()) return std::nullopt;
    }
    if (axes != row_axes || axes < 0 || axes > 1 || (axes == 1 && shape[0] != count) ||
        !std::ranges::equal(shape.subspan(axes), spec[i].shape)) {
      return std::nullopt;
    }
    const auto* const data = static_cast<const std::byte*>(PyArray_DATA(array));
    columns_[i] = {data, spec[i].bytes()};
    if (*dtype == spec[i].dtype) continue;
    converted_.resize(count * spec.row_bytes());
    std::byte* const to = converted_.data() + count * spec.offset(i);
    if (!Convert(data, *dtype, PyArray_SIZE(array), to, spec[i].dtype).ok()) return std::nullopt;
    columns_[i].data = to;
  }
  return Rows{count, columns_};
}

}  // namespace rollpack::python
