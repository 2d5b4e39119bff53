// What the bindings of the server's peers share.
#ifndef ROLLPACK_PYTHON_BINDINGS_PEERS_H_
#define ROLLPACK_PYTHON_BINDINGS_PEERS_H_

#include <unistd.h>

#include <span>
#include <stdexcept>
#include <string>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/interop.h"
#include "schema/status.h"
#include "service/client.h"

namespace rollpack::python {

// The values of None, or of a contiguous NumPy array that the caller keeps alive.
template <typename T>
std::span<const T> ValuesOf(nb::handle array) {
  if (array.is_none()) return {};
  const auto view = nb::cast<nb::ndarray<const T, nb::c_contig>>(array, /*convert=*/false);
  return {view.data(), view.size()};
}

// NumPy takes it as a buffer that it may write to.
template <typename T>
nb::bytearray Copied(std::span<const T> values) {
  return nb::bytearray(values.data(), values.size_bytes());
}

// From and to the members of a rollpack._env_spec.EnvSpec.
inline EnvSpec EnvSpecFrom(nb::handle spec) {
  return {SpecFrom(nb::cast<nb::dict>(spec.attr("fields"))),
          nb::cast<int64_t>(spec.attr("actions")),
          nb::cast<std::vector<float>>(spec.attr("low")),
          nb::cast<std::vector<float>>(spec.attr("high")),
          nb::cast<int64_t>(spec.attr("longest_episode")),
          nb::cast<std::string>(spec.attr("layout"))};
}

inline nb::object ToPython(const std::optional<EnvSpec>& spec) {
  if (!spec) return nb::none();
  return nb::module_::import_("rollpack._env_spec")
      .attr("EnvSpec")(FieldsOf(spec->observation), spec->actions, spec->low, spec->high,
                       spec->longest_episode, spec->layout);
}

// From a rollpack._endpoint.Endpoint.
inline Endpoint EndpointFrom(nb::handle endpoint) {
  return {nb::cast<std::string>(endpoint.attr("address")),
          {PathFrom(nb::cast<nb::bytes>(endpoint.attr("keys"))),
           nb::cast<bool>(endpoint.attr("insecure"))},
          Client::Duration(nb::cast<double>(endpoint.attr("wait")))};
}

// A child of fork has a connection's memory without its threads, so it can neither use nor end it.
class Owner {
 public:
  bool is_here() const { return getpid() == pid_; }
  void Check() const {
    if (!is_here())
      throw std::runtime_error("a Client cannot cross a fork; make one in each process");
  }

 private:
  pid_t pid_ = getpid();
};

// As Check, for the errors of a connection.
inline void CheckRemote(const absl::Status& status) {
  if (!absl::IsUnavailable(status) && !absl::IsFailedPrecondition(status)) return Check(status);
  PyErr_SetString(
      absl::IsUnavailable(status) ? PyExc_ConnectionError : PyExc_ConnectionRefusedError,
      MessageOf(status).c_str());
  throw nb::python_error();
}

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_PEERS_H_
