#include "python/bindings/tensors.h"

#include <cstring>

#include "python/bindings/arrays.h"
#include "python/bindings/interop.h"

namespace rollpack::python {
namespace {

// The table of functions that DLPack 1 specifies.
struct Exchange {
  uint32_t major;
  uint32_t minor;
  void* older;
  void* allocate;
  void* take;
  void* give;
  int (*view)(PyObject* tensor, nb::dlpack::dltensor* view);
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

// Null for anything but a torch.Tensor itself: a subclass may mean something else by its memory.
const Exchange* ExchangeFor(nb::handle value) {
  static const PyTypeObject* tensor_type = nullptr;
  static const Exchange* exchange = nullptr;
  const PyTypeObject* const type = Py_TYPE(value.ptr());
  if (tensor_type == nullptr && std::strcmp(type->tp_name, "Tensor") == 0 &&
      nb::getattr(value.type(), "__module__").equal(nb::str("torch"))) {
    tensor_type = type;
    constexpr const char* kName = "dlpack_exchange_api";
    const nb::object table = nb::getattr(value.type(), "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), kName) != 0) {
      exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(table.ptr(), kName));
      if (exchange->major != 1 || exchange->view == nullptr) exchange = nullptr;
    }
  }
  return type == tensor_type ? exchange : nullptr;
}

bool IsBatchOf(const nb::dlpack::dltensor& view, const Field& field) {
  if (view.ndim != std::ssize(field.shape) + 1 || view.dtype != DlpackTypeOf(field.dtype)) {
    return false;
  }
  int64_t stride = 1;
  for (int32_t axis = view.ndim - 1; axis >= 0; stride *= view.shape[axis--]) {
    if (axis > 0 && view.shape[axis] != field.shape[axis - 1]) return false;
    if (view.shape[axis] > 1 && view.strides[axis] != stride) return false;
  }
  return true;
}

}  // namespace

std::optional<Tensors> Tensors::Borrow(const Spec& spec, std::span<const nb::object> names,
                                       const nb::dict& arrays) {
  if (spec.size() == 0 || arrays.size() != spec.size()) return std::nullopt;
  Tensors tensors;
  const Exchange* exchange = nullptr;
  nb::dlpack::device place;
  for (size_t i = 0; i < spec.size(); ++i) {
    const nb::object& tensor =
        tensors.held.emplace_back(nb::borrow(PyDict_GetItem(arrays.ptr(), names[i].ptr())));
    exchange = tensor.is_valid() ? ExchangeFor(tensor) : nullptr;
    // DLPack cannot say that a view's values are to be negated.
    if (exchange == nullptr || nb::cast<bool>(tensor.attr("is_neg")())) return std::nullopt;
    nb::dlpack::dltensor view;
    if (exchange->view(tensor.ptr(), &view) != 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    if (!IsBatchOf(view, spec[i]) || view.data == nullptr) return std::nullopt;
    if (i == 0) std::tie(tensors.count, place) = std::pair(view.shape[0], view.device);
    if (view.shape[0] != tensors.count || view.device.device_type != place.device_type ||
        view.device.device_id != place.device_id) {
      return std::nullopt;
    }
    tensors.arrays.push_back({static_cast<const std::byte*>(view.data) + view.byte_offset,
                              tensors.count * spec[i].elements(), spec[i].dtype});
  }
  if (place.device_type == nb::device::cpu::value) return tensors;
  if (place.device_type != nb::device::cuda::value) return std::nullopt;
  tensors.origin.device = OpenOnce("cuda:" + std::to_string(place.device_id));
  if (exchange->current_stream(place.device_type, place.device_id, &tensors.origin.stream) != 0) {
    throw nb::python_error();
  }
  return tensors;
}

}  // namespace rollpack::python
