// The methods of _core.Buffer that list, change and remove stored rows.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_EDITS_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_EDITS_H_

#include "python/bindings/buffer/buffer.h"

namespace rollpack::python {

void BindEdits(nb::class_<Buffer>& buffer_class);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_EDITS_H_
