#include "python/bindings/buffer/tensors.h"

#include <cstring>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/interop.h"

namespace rollpack::python {
namespace {

// The function table of DLPack's C exchange API, major version 1.
struct DlpackExchangeApi {
  uint32_t major;
  uint32_t minor;
  void* older;
  void* allocate;
  void* take;
  void* give;
  int (*view)(PyObject* tensor, nb::dlpack::dltensor* view);
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

// Returns PyTorch's function table, or null unless `value` is exactly a torch.Tensor. A subclass
// may give its memory another meaning.
const DlpackExchangeApi* ExchangeFor(nb::handle value) {
  static const PyTypeObject* tensor_type = nullptr;
  static const DlpackExchangeApi* exchange = nullptr;
  const PyTypeObject* const type = Py_TYPE(value.ptr());
  if (tensor_type == nullptr && std::strcmp(type->tp_name, "Tensor") == 0 &&
      nb::getattr(value.type(), "__module__").equal(nb::str("torch"))) {
    tensor_type = type;
    constexpr const char* kName = "dlpack_exchange_api";
    const nb::object table = nb::getattr(value.type(), "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), kName) != 0) {
      exchange = static_cast<const DlpackExchangeApi*>(PyCapsule_GetPointer(table.ptr(), kName));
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
  const DlpackExchangeApi* exchange = nullptr;
  nb::dlpack::device stored;
  for (size_t i = 0; i < spec.size(); ++i) {
    const nb::object& tensor =
        tensors.held.emplace_back(nb::borrow(PyDict_GetItem(arrays.ptr(), names[i].ptr())));
    exchange = tensor.is_valid() ? ExchangeFor(tensor) : nullptr;
    // DLPack cannot express PyTorch's lazily negated views.
    if (exchange == nullptr || nb::cast<bool>(tensor.attr("is_neg")())) return std::nullopt;
    nb::dlpack::dltensor view;
    if (exchange->view(tensor.ptr(), &view) != 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    if (!IsBatchOf(view, spec[i]) || view.data == nullptr) return std::nullopt;
    if (i == 0) std::tie(tensors.count, stored) = std::pair(view.shape[0], view.device);
    if (view.shape[0] != tensors.count || view.device.device_type != stored.device_type ||
        view.device.device_id != stored.device_id) {
      return std::nullopt;
    }
    tensors.arrays.push_back({static_cast<const std::byte*>(view.data) + view.byte_offset,
                              tensors.count * spec[i].elements(), spec[i].dtype});
  }
  if (stored.device_type == nb::device::cpu::value) return tensors;
  if (stored.device_type != nb::device::cuda::value) return std::nullopt;
  tensors.origin.device = OpenOnce("cuda:" + std::to_string(stored.device_id)).value_or(nullptr);
  if (tensors.origin.device == nullptr) return std::nullopt;
  if (exchange->current_stream(stored.device_type, stored.device_id, &tensors.origin.stream) != 0) {
    throw nb::python_error();
  }
  return tensors;
}

}  // namespace rollpack::python
