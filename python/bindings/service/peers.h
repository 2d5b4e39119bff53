// What the bindings of the server's peers share.
#ifndef ROLLPACK_PYTHON_BINDINGS_SERVICE_PEERS_H_
#define ROLLPACK_PYTHON_BINDINGS_SERVICE_PEERS_H_

#include <span>
#include <stdexcept>
#include <string>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/interop.h"
#include "rollpack/replay/owner_process.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/client.h"

namespace rollpack::python {

// The values of a contiguous NumPy array, which the caller keeps alive; empty for None.
template <typename T>
std::span<const T> ValuesOf(nb::handle array) {
  if (array.is_none()) return {};
  const auto view = nb::cast<nb::ndarray<const T, nb::c_contig>>(array, /*convert=*/false);
  return {view.data(), view.size()};
}

// Copies into a bytearray rather than bytes, so that a NumPy view of the result is writable.
template <typename T>
nb::bytearray Copied(std::span<const T> values) {
  return nb::bytearray(values.data(), values.size_bytes());
}

// Convert between the C++ EnvSpec and rollpack._service.env_spec.EnvSpec.
inline EnvSpec EnvSpecFrom(nb::handle spec) {
  return {SpecFrom(nb::cast<nb::dict>(spec.attr("fields"))),
          nb::cast<int64_t>(spec.attr("actions")),
          nb::cast<std::vector<float>>(spec.attr("low")),
          nb::cast<std::vector<float>>(spec.attr("high")),
          nb::cast<int64_t>(spec.attr("longest_episode")),
          nb::cast<std::string>(spec.attr("layout")),
          nb::cast<std::string>(spec.attr("action_layout")),
          nb::cast<std::vector<int64_t>>(spec.attr("choices")),
          nb::cast<int64_t>(spec.attr("agents"))};
}

inline nb::object ToPython(const std::optional<EnvSpec>& spec) {
  if (!spec) return nb::none();
  return nb::module_::import_("rollpack._service.env_spec")
      .attr("EnvSpec")(FieldsOf(spec->observation), spec->actions, spec->low, spec->high,
                       spec->longest_episode, spec->layout, spec->action_layout, spec->choices,
                       spec->agents);
}

// From a rollpack._service.endpoint.Endpoint.
inline Endpoint EndpointFrom(nb::handle endpoint) {
  return {nb::cast<std::string>(endpoint.attr("address")),
          {PathFrom(nb::cast<nb::bytes>(endpoint.attr("keys"))),
           nb::cast<bool>(endpoint.attr("insecure"))},
          Client::Duration(nb::cast<double>(endpoint.attr("wait")))};
}

// Raises RuntimeError in a forked child, which has a connection's memory but not its threads.
inline void CheckOwner(
    const OwnerProcess& owner,
    const char* advice = "a Client cannot cross a fork; make one in each process") {
  if (const absl::Status status = owner.Check(advice); !status.ok())
    throw std::runtime_error(MessageOf(status));
}

// Like Check, but raises ConnectionError for kUnavailable, and ConnectionRefusedError for
// kFailedPrecondition.
inline void CheckRemote(const absl::Status& status) {
  if (!absl::IsUnavailable(status) && !absl::IsFailedPrecondition(status)) return Check(status);
  PyErr_SetString(
      absl::IsUnavailable(status) ? PyExc_ConnectionError : PyExc_ConnectionRefusedError,
      MessageOf(status).c_str());
  throw nb::python_error();
}

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_SERVICE_PEERS_H_
