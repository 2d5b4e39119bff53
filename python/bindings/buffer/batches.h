// The batches and blocks that Python holds.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_BATCHES_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_BATCHES_H_

#include <nanobind/nanobind.h>

#include "rollpack/batch.h"

namespace rollpack::python {

namespace nb = nanobind;

// Wraps `batch` as a _core.Batch. While a batch on a GPU lives, Batch.at finds it from any address
// in its memory.
nb::object ToPython(Batch batch);

// Adds Batch and Block.
void BindBatches(nb::module_& module);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_BATCHES_H_
