#include "python/bindings/interop.h"

#include <cstring>
#include <map>

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "rollpack/schema/status.h"

namespace rollpack::python {
namespace {

nb::object ExceptionFor(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kDataLoss:
      return nb::borrow(PyExc_ValueError);
    case absl::StatusCode::kDeadlineExceeded:
      return nb::borrow(PyExc_TimeoutError);
    case absl::StatusCode::kResourceExhausted:
      return nb::borrow(PyExc_MemoryError);
    case absl::StatusCode::kNotFound:
      return nb::borrow(PyExc_FileNotFoundError);
    case absl::StatusCode::kPermissionDenied:
      return nb::borrow(PyExc_PermissionError);
    case absl::StatusCode::kUnavailable:
      return nb::borrow(PyExc_OSError);
    case absl::StatusCode::kAborted:
      return nb::borrow(PyExc_InterruptedError);
    case absl::StatusCode::kOutOfRange:
      return nb::module_::import_("rollpack._options").attr("ClosedError");
    default:
      return nb::borrow(PyExc_RuntimeError);
  }
}

}  // namespace

void Check(const absl::Status& status) {
  if (status.ok()) return;
  // A message may quote a path, which need not be UTF-8.
  PyErr_SetObject(ExceptionFor(status.code()).ptr(),
                  nb::steal(PyUnicode_DecodeFSDefault(MessageOf(status).c_str())).ptr());
  throw nb::python_error();
}

Spec SpecFrom(const nb::dict& fields) {
  if (fields.size() == 0) return {};
  std::vector<Field> list;
  for (const auto [name, field] : fields) {
    list.push_back({nb::cast<std::string>(name),
                    nb::cast<std::vector<int64_t>>(field.attr("padded_shape")),
                    Check(ParseDType(nb::cast<std::string>(field.attr("dtype")))),
                    nb::cast<bool>(field.attr("bits")), nb::cast<int64_t>(field.attr("stack")),
                    nb::cast<bool>(field.attr("compress")), !field.attr("max_length").is_none()});
  }
  return Check(Spec::Create(std::move(list)));
}

nb::dict FieldsOf(const Spec& spec) {
  const nb::object make = nb::module_::import_("rollpack._options").attr("Field");
  nb::dict fields;
  for (const Field& field : spec.fields()) {
    nb::list shape(nb::cast(field.shape));
    const nb::object max_length = field.ragged ? nb::cast(field.shape[0]) : nb::none();
    if (field.ragged) shape[0] = nb::none();
    fields[field.name.c_str()] =
        make(shape, NameOf(field.dtype), field.bits, field.stack, field.compress, max_length);
  }
  return fields;
}

std::vector<nb::object> NamesOf(const Spec& spec) {
  std::vector<nb::object> names;
  for (const Field& field : spec.fields()) {
    names.push_back(nb::steal(PyUnicode_InternFromString(field.name.c_str())));
  }
  return names;
}

absl::StatusOr<std::shared_ptr<Device>> OpenOnce(const std::string& name) {
  static auto& opened = *new std::map<std::string, std::shared_ptr<Device>>;
  std::shared_ptr<Device>& device = opened[name];
  if (device == nullptr) {
    ASSIGN_OR_RETURN(device, Device::Open(name));
  }
  return device;
}

std::filesystem::path PathFrom(const nb::bytes& path) {
  if (std::strlen(path.c_str()) != path.size()) throw nb::value_error("path: holds a null byte");
  return path.c_str();
}

}  // namespace rollpack::python
