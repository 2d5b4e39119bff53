// A ReplayBuffer that takes Python's arrays.
#ifndef ROLLPACK_PYTHON_BINDINGS_BUFFER_BUFFER_H_
#define ROLLPACK_PYTHON_BINDINGS_BUFFER_BUFFER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include <nanobind/nanobind.h>

#include "python/bindings/buffer/downloads.h"
#include "python/bindings/interop.h"
#include "rollpack/replay_buffer.h"

namespace rollpack::python {

// Members other than `server_failed` change only under the GIL.
class Buffer {
 public:
  explicit Buffer(std::unique_ptr<ReplayBuffer> buffer);

  ReplayBuffer& get() const { return *buffer_; }
  ReplayOptions options() const;
  // Empty until all fields are known.
  const Spec& spec() {
    if (names_.empty()) FinishSetFields(absl::OkStatus());  // A server may have set them.
    return spec_;
  }
  bool is_queue() const { return is_queue_; }

  // Both set the buffer's fields to `all`, given the rows of the first add. They do nothing if
  // another thread has already set the fields.
  void SetFields(const nb::dict& all, const nb::dict& arrays, nb::handle streams,
                 nb::handle priorities);
  void SetFieldsFrom(const nb::dict& all, int64_t count, const nb::list& descriptions);

  // Returns the ids, or FutureIds for tensors on a GPU. Returns None, and adds nothing, if Python
  // must convert the arrays first.
  nb::object Add(const nb::dict& arrays, nb::handle streams, nb::handle priorities, Seconds timeout,
                 bool converted);
  FutureIds AddFrom(const OpenDevice& device, uintptr_t stream, int64_t count,
                    const nb::list& descriptions, Seconds timeout);

  // Makes sampling raise InterruptedError. A server's thread sets it when the server fails.
  std::atomic<bool> server_failed = false;

 private:
  // Raises any error in `set` but kAlreadyExists. Then caches the fields, if they are complete.
  void FinishSetFields(const absl::Status& set);
  nb::object Store(const Rows& rows, Seconds timeout);
  void WarnOfEarlyEviction();
  FutureIds Download(const Origin& origin, const DeviceRows& rows, Seconds timeout);

  std::unique_ptr<ReplayBuffer> buffer_;
  const bool is_queue_;
  bool has_warned_ = false;
  Spec spec_;                      // Empty until all fields are known.
  std::vector<nb::object> names_;  // The fields' names, as Python strings.
};

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_BUFFER_BUFFER_H_
