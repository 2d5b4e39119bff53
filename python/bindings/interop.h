// What all the bindings share: errors as exceptions, waits without the GIL, and field conversions.
#ifndef ROLLPACK_PYTHON_BINDINGS_INTEROP_H_
#define ROLLPACK_PYTHON_BINDINGS_INTEROP_H_

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include <absl/status/statusor.h>
#include <nanobind/nanobind.h>

#include "rollpack/replay_buffer.h"

namespace rollpack::python {

namespace nb = nanobind;

using Seconds = std::optional<double>;

// Raises the Python exception that corresponds to `status`, unless `status` is OK.
void Check(const absl::Status& status);

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives streams and memory as numbers.
inline void* AddressFrom(uintptr_t number) { return reinterpret_cast<void*>(number); }

// Convert between a Spec and a dict of rollpack.Field by name.
Spec SpecFrom(const nb::dict& fields);
nb::dict FieldsOf(const Spec& spec);
std::vector<nb::object> NamesOf(const Spec& spec);

// Opens a device and keeps it open, so that all downloads from a GPU share one Device. Needs the
// GIL.
absl::StatusOr<std::shared_ptr<Device>> OpenOnce(const std::string& name);

// Raises ValueError if the path holds a null byte.
std::filesystem::path PathFrom(const nb::bytes& path);

// A Python object that any thread may release: the deleter takes the GIL.
using SharedObject = std::shared_ptr<nb::object>;

inline SharedObject Share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python ends a daemon thread at exit by unwinding it, which would abort the process here.
      while (true) pause();
    }
  }
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  PyThreadState* state_;
};

template <typename Call>
auto WithoutGil(Call call) {
  const ReleasedGil released;
  return call();
}

inline bool TimedOut(const absl::Status& status) { return absl::IsDeadlineExceeded(status); }
template <typename T>
bool TimedOut(const absl::StatusOr<T>& result) {
  return TimedOut(result.status());
}

// Raises KeyboardInterrupt, or whatever else a signal's handler raises, if such a signal has come.
// Call it before rows leave a queue. Otherwise the exception would come just after, and lose them.
inline void CheckSignals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Calls `wait(slice)` without the GIL until it stops timing out or `seconds` have passed. The
// slices are short, so that Ctrl-C is noticed between them.
template <typename Wait>
auto Interruptibly(Seconds seconds, Wait wait) {
  using Span = std::chrono::duration<double>;
  constexpr Span kSlice(0.05);
  if (seconds && !(*seconds >= 0)) throw nb::value_error("timeout: expected None, or 0 or more");
  const auto start = std::chrono::steady_clock::now();
  for (Span left(seconds.value_or(INFINITY));;) {
    auto result = WithoutGil([&] { return wait(Timeout(std::min(left, kSlice))); });
    if (!TimedOut(result)) return result;
    CheckSignals();
    if (seconds) left = Span(*seconds) - (std::chrono::steady_clock::now() - start);
    if (left.count() <= 0) return result;
  }
}

}  // namespace rollpack::python

#endif  // ROLLPACK_PYTHON_BINDINGS_INTEROP_H_
