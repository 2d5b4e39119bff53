// The learner, hosted by Python for a user's own network.
#ifndef ROLLPACK_PYTHON_BINDINGS_LEARNER_LEARNER_H_
#define ROLLPACK_PYTHON_BINDINGS_LEARNER_LEARNER_H_

#include <nanobind/nanobind.h>

namespace rollpack::python {

void BindLearner(nanobind::module_& module);
void BindSearch(nanobind::module_& module);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_LEARNER_LEARNER_H_
