// A session that only asks the policy. rollpack/_queries.py serves one thread at a time with it.

#include <nanobind/stl/optional.h>

#include "python/bindings/peers.h"
#include "python/bindings/service.h"
#include "service/policy_session.h"

namespace rollpack::python {
namespace {

// After any error it is of no more use.
class Querier {
 public:
  Querier(nb::handle where, Seconds timeout) {
    Endpoint endpoint = EndpointFrom(where);
    endpoint.interruption = [this] {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) return absl::UnknownError("Python has an exception to raise");
      const bool is_late = std::chrono::steady_clock::now() - start_ > patience_;
      return is_late ? absl::DeadlineExceededError("the policy did not answer in time")
                     : absl::OkStatus();
    };
    Wait(timeout, [&] {
      ASSIGN_OR_RETURN(session_, PolicySession::Open(endpoint, {.queries_only = true}));
      return absl::OkStatus();
    });
  }

  ~Querier() {
    if (!owner_.is_here()) std::ignore = session_.client.release();
  }

  // The server's spec if it has one, the most rows in a query, and whether it names an environment.
  nb::tuple Describe() const {
    return nb::make_tuple(ToPython(session_.welcome.spec), session_.welcome.envs,
                          !session_.welcome.env.empty());
  }

  void Declare(nb::handle spec, Seconds timeout) {
    const EnvSpec own = EnvSpecFrom(spec);
    Wait(timeout, [&] { return session_.Declare(own); });
  }

  nb::tuple Query(nb::handle rows, Seconds timeout) {
    const std::span<const uint8_t> observations = ValuesOf<uint8_t>(rows);
    Actions reply;
    Wait(timeout, [&] {
      ASSIGN_OR_RETURN(reply, session_.Query(observations));
      return absl::OkStatus();
    });
    return nb::make_tuple(reply.policy_version,
                          reply.values.empty() ? Copied(reply.actions) : Copied(reply.values),
                          Copied(reply.action_probs), Copied(reply.sample_probs),
                          FieldsOf(reply.extra_fields), Copied(reply.extras));
  }

 private:
  template <typename Call>
  void Wait(Seconds timeout, Call call) {
    owner_.Check();
    start_ = std::chrono::steady_clock::now();
    patience_ = Client::Duration(timeout.value_or(INFINITY));
    const absl::Status status = WithoutGil(call);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (absl::IsCancelled(status)) Check(absl::OutOfRangeError("the server has closed"));
    CheckRemote(absl::IsOutOfRange(status) ? absl::AbortedError(status.message()) : status);
  }

  Owner owner_;
  std::chrono::steady_clock::time_point start_;
  Client::Duration patience_{};
  PolicySession session_;
};

}  // namespace

void BindQuerier(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Querier>(module, "Querier")
      .def(nb::init<nb::handle, Seconds>(), nb::arg(), any)
      .def("describe", &Querier::Describe)
      .def("declare", &Querier::Declare, nb::arg(), any)
      .def("query", &Querier::Query, nb::arg(), any);
}

}  // namespace rollpack::python
