// Reads a buffer's options from Python.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_OPTIONS_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_OPTIONS_H_

#include "python/bindings/interop.h"
#include "rollpack/replay_options.h"

namespace rollpack::python {

// `arguments` has an entry for each argument of Buffer.create in _core.pyi.
ReplayOptions OptionsFrom(const nb::kwargs& arguments);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_OPTIONS_H_
