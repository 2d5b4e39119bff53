// Arrays on a GPU, which Python describes by their addresses.
#ifndef ROLLPACK_PYTHON_BINDINGS_DOWNLOADS_H_
#define ROLLPACK_PYTHON_BINDINGS_DOWNLOADS_H_

#include <memory>
#include <vector>

#include <nanobind/nanobind.h>

#include "rollpack/rows.h"

namespace rollpack::python {

namespace nb = nanobind;

struct OpenDevice {
  std::shared_ptr<Device> device;
};

// From None, or (address, size, dtype's number, whether it is on the device).
DeviceArray ArrayFrom(nb::handle description);

// From the descriptions of the columns, and then of the streams, priorities and where.
class DescribedRows {
 public:
  DescribedRows(int64_t count, const nb::list& descriptions);

  DeviceRows rows() const;

 private:
  int64_t count_;
  std::vector<DeviceArray> arrays_;
};

// Adds Device and FutureIds.
void BindDownloads(nb::module_& module);

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_DOWNLOADS_H_
