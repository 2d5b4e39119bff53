// Arrays on a GPU, which Python describes by their addresses.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_DOWNLOADS_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_DOWNLOADS_H_

#include <memory>
#include <vector>

#include <nanobind/nanobind.h>

#include "rollpack/rows.h"

namespace rollpack::python {

namespace nb = nanobind;

struct OpenDevice {
  std::shared_ptr<Device> device;
};

// Reads a description: None, or (address, number of elements, dtype number, is on the device).
DeviceArray ArrayFrom(nb::handle description);

// The rows of one add, from a description of each field's array, followed by descriptions of the
// streams, priorities and where.
class DescribedRows {
 public:
  DescribedRows(int64_t count, const nb::list& descriptions);

  DeviceRows rows() const;

 private:
  int64_t count_;
  std::vector<DeviceArray> arrays_;
};

// Adds Device, Event and FutureIds.
void BindDownloads(nb::module_& module);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_DOWNLOADS_H_
