// A ReplayBuffer that takes Python's arrays.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include <nanobind/nanobind.h>

#include "python/bindings/downloads.h"
#include "python/bindings/interop.h"
#include "rollpack/replay_buffer.h"

namespace rollpack::python {

// Its members change only under the GIL.
class Buffer {
 public:
  explicit Buffer(std::unique_ptr<ReplayBuffer> buffer);

  ReplayBuffer& get() const { return *buffer_; }
  ReplayOptions options() const;

  // Each does nothing if another thread was first.
  void SetFields(const nb::dict& all, const nb::dict& arrays, nb::handle streams,
                 nb::handle priorities);
  void SetFieldsFrom(const nb::dict& all, int64_t count, const nb::list& descriptions);

  // The ids, or FutureIds for tensors on a GPU. None if the arrays need converting first.
  nb::object Add(const nb::dict& arrays, nb::handle streams, nb::handle priorities, Seconds timeout,
                 bool converted);
  FutureIds AddFrom(const OpenDevice& device, uintptr_t stream, int64_t count,
                    const nb::list& descriptions, Seconds timeout);

  // Makes samples raise InterruptedError. A server's thread sets it.
  std::atomic<bool> halted = false;

 private:
  void Settle(const absl::Status& set);
  nb::object Store(const Rows& rows, Seconds timeout);
  FutureIds Download(const Origin& origin, const DeviceRows& rows, Seconds timeout);

  std::unique_ptr<ReplayBuffer> buffer_;
  Spec spec_;                      // Empty until it is complete.
  std::vector<nb::object> names_;  // Of its fields.
};

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_H_
