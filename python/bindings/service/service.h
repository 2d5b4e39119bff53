// The server, its clients and the actor loop, for Python.
#ifndef ROLLPACK_PYTHON_BINDINGS_SERVICE_SERVICE_H_
#define ROLLPACK_PYTHON_BINDINGS_SERVICE_SERVICE_H_

#include <nanobind/nanobind.h>

namespace rollpack::python {

void BindActor(nanobind::module_& module);
void BindQueries(nanobind::module_& module);
void BindRemoteBuffer(nanobind::module_& module);
void BindServer(nanobind::module_& module);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_SERVICE_SERVICE_H_
