// A session that only queries the policy. rollpack/_service/queries.py lets one thread at a time
// use it.

#include <nanobind/stl/optional.h>

#include "python/bindings/service/peers.h"
#include "python/bindings/service/service.h"
#include "rollpack/service/policy_session.h"

namespace rollpack::python {
namespace {

// After any error the session is unusable, and the caller must open another.
class QuerySession {
 public:
  QuerySession(nb::handle where, Seconds timeout) : where_(nb::borrow(where)) {
    Endpoint endpoint = EndpointFrom(where);
    endpoint.interruption = [this] {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) return absl::UnknownError("Python has an exception to raise");
      if (nb::cast<bool>(where_.attr("closed")))
        return absl::CancelledError("the client is closed");
      const bool is_late = std::chrono::steady_clock::now() - start_ > timeout_;
      return is_late ? absl::DeadlineExceededError("the policy did not answer in time")
                     : absl::OkStatus();
    };
    Wait(timeout, [&] {
      ASSIGN_OR_RETURN(session_, PolicySession::Open(endpoint, {.queries_only = true}));
      return absl::OkStatus();
    });
  }

  ~QuerySession() { owner_.AbandonInChild(session_.client); }

  // Returns the server's spec if it has one, the maximum rows in a query, and whether the server
  // has an env.name.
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
    CheckOwner(owner_);
    start_ = std::chrono::steady_clock::now();
    timeout_ = Client::Duration(timeout.value_or(INFINITY));
    const absl::Status status = WithoutGil(call);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (absl::IsCancelled(status))
      Check(absl::OutOfRangeError("the server or the client has closed"));
    CheckRemote(absl::IsOutOfRange(status) ? absl::AbortedError(status.message()) : status);
  }

  const nb::object where_;
  OwnerProcess owner_;
  std::chrono::steady_clock::time_point start_;
  Client::Duration timeout_{};
  PolicySession session_;
};

}  // namespace

void BindQueries(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<QuerySession>(module, "Querier")
      .def(nb::init<nb::handle, Seconds>(), nb::arg(), any)
      .def("describe", &QuerySession::Describe)
      .def("declare", &QuerySession::Declare, nb::arg(), any)
      .def("query", &QuerySession::Query, nb::arg(), any);
}

}  // namespace rollpack::python
