// Calls into rollpack/_network/host.py, from any of the learner's threads.
#ifndef ROLLPACK_PYTHON_BINDINGS_LEARNER_HOST_H_
#define ROLLPACK_PYTHON_BINDINGS_LEARNER_HOST_H_

#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "python/bindings/interop.h"
#include "rollpack/learner/backend.h"
#include "rollpack/learner/rank_group.h"

namespace rollpack::python {

// Runs `call` under the GIL. If Python raises, rollpack._network.host.report shows the exception,
// and words the returned status.
template <typename Call>
std::invoke_result_t<Call> InHost(Call call) {
  const nb::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const nb::python_error& error) {
    const auto [kind, text] = nb::cast<std::pair<std::string, std::string>>(
        nb::module_::import_("rollpack._network.host").attr("report")(error.value()));
    if (kind == "memory") return absl::ResourceExhaustedError(text);
    if (kind == "rank") return absl::AbortedError(text);
    return kind == "usage" ? Invalid(text) : absl::InternalError(text);
  }
}

// The module of a model that ends in the user's network, or that has only built-in layers. `host`
// must outlive it.
absl::StatusOr<std::unique_ptr<Module>> CreatePythonModule(nb::handle host,
                                                           const ModuleOptions& options);

// A stream on a GPU whose graphs PyTorch captures, so that they may include the user's network.
std::unique_ptr<ComputeStream> CreateTorchStream(nb::handle host, ComputeStream::Parts parts);

// `group` is a rollpack._ranks.group.Group, and must outlive the result. Creating and destroying
// the result need the GIL.
std::unique_ptr<RankGroup> CreateRankGroup(nb::handle group);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_LEARNER_HOST_H_
