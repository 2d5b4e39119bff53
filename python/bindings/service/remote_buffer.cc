// A BufferConnection that takes and gives Python's arrays.

#include <algorithm>
#include <cstring>
#include <mutex>

#include <absl/cleanup/cleanup.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/service/peers.h"
#include "python/bindings/service/service.h"
#include "rollpack/schema/block_layout.h"
#include "rollpack/service/buffer_connection.h"

namespace rollpack::python {
namespace {

using Duration = BufferConnection::Duration;

// As BufferConnection::FillBlock.
void FillBlock(const Spec& spec, const Rows& rows, std::byte* block,
               std::span<const int64_t> positions) {
  const int64_t count = positions.empty() ? rows.count : std::ssize(positions);
  const bool is_range = positions.empty() || positions.back() - positions.front() == count - 1;
  const std::vector<int64_t> offsets = BlockOffsets(spec, count);
  for (size_t i = 0; i < spec.size(); ++i) {
    const int64_t bytes = spec[i].bytes();
    const int64_t run = is_range && rows.columns[i].stride == bytes ? count : 1;
    for (int64_t row = 0; row < count; row += run) {
      std::memcpy(block + offsets[i] + row * bytes,
                  rows.columns[i][positions.empty() ? row : positions[row]], run * bytes);
    }
    std::fill(block + offsets[i] + count * bytes, block + offsets[i + 1], std::byte{0});
  }
}

std::vector<Endpoint> EndpointsFrom(const nb::list& endpoints) {
  std::vector<Endpoint> all;
  for (const nb::handle endpoint : endpoints) all.push_back(EndpointFrom(endpoint));
  return all;
}

// A NumPy array that owns the ZeroMQ frame. An unaligned frame is copied; only small frames are
// ever unaligned.
nb::object ArrayOf(zmq::message_t frame) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(frame.data()) % alignof(int64_t) == 0;
  auto* const kept = is_aligned ? new zmq::message_t(std::move(frame))
                                : new zmq::message_t(frame.data(), frame.size());
  const nb::capsule owner(kept,
                          [](void* held) noexcept { delete static_cast<zmq::message_t*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, uint8_t>(kept->data(), {kept->size()}, owner));
}

// `mutex_` guards `buffer_`. The other members change only under the GIL.
class PythonRemoteBuffer {
 public:
  explicit PythonRemoteBuffer(const nb::list& endpoints)
      : buffer_(Check(BufferConnection::Connect(EndpointsFrom(endpoints)))) {}
  ~PythonRemoteBuffer() { owner_.AbandonInChild(buffer_); }

  void CheckProcess() const { CheckOwner(owner_); }

  nb::dict Describe(Seconds timeout) {
    bool asked = false;
    Description description;
    Wait(timeout, [&](Duration max_wait) {
      if (!std::exchange(asked, true)) buffer_->Refresh();
      ASSIGN_OR_RETURN(description, buffer_->Describe(max_wait));
      return absl::OkStatus();
    });
    nb::dict result;
    result["fields"] = FieldsOf(description.fields);
    result["complete"] = description.complete;
    result["sums_reward"] = description.sums_reward;
    result["reward_field"] = description.reward_field;
    result["stats"] = description.stats;
    result["is_queue"] = description.is_queue;
    return result;
  }

  void SetFields(const nb::dict& fields) {
    spec_ = SpecFrom(fields);
    names_ = NamesOf(spec_);
  }

  // Returns false, and sends nothing, if Python must convert the arrays first.
  bool Add(const nb::dict& arrays, nb::handle streams, nb::handle priorities, Seconds timeout,
           bool converted) {
    BorrowedArrays borrowed;
    const std::optional<Rows> rows = borrowed.RowsOf(spec_, names_, arrays, converted);
    if (!rows) return false;
    const Insert insert = {0, spec_, rows->count, PerRow<int64_t>(streams, rows->count, "streams"),
                           PerRow<double>(priorities, rows->count, "priorities")};
    const auto fill = [&](std::byte* block, std::span<const int64_t> positions) {
      FillBlock(insert.fields, *rows, block, positions);
    };
    Wait(timeout, [&](Duration max_wait) { return buffer_->Add(insert, fill, max_wait); });
    return true;
  }

  // `fields` are some of the server's, and `arrays` has a converted array for each.
  void Rewrite(nb::handle ids, const nb::dict& fields, const nb::dict& arrays) {
    Insert insert = {.fields = SpecFrom(fields)};
    BorrowedArrays borrowed;
    const Rows rows = borrowed.RowsOf(insert.fields, NamesOf(insert.fields), arrays, true).value();
    insert.rows = rows.count;
    insert.ids = PerRow<int64_t>(ids, rows.count, "ids");
    const auto fill = [&](std::byte* block, std::span<const int64_t> positions) {
      FillBlock(insert.fields, rows, block, positions);
    };
    Wait({}, [&](Duration max_wait) { return buffer_->Add(insert, fill, max_wait); });
  }

  void UpdatePriorities(nb::handle array, nb::handle values) {
    const auto ids = PerRow<int64_t>(array, -1, "ids");
    const Update update = {0, ids, PerRow<double>(values, std::ssize(ids), "priorities")};
    Wait({}, [&](Duration max_wait) { return buffer_->UpdatePriorities(update, max_wait); });
  }

  void Flush(Seconds timeout) {
    Wait(timeout, [&](Duration max_wait) { return buffer_->Flush(max_wait); });
  }

  // Samples a batch. Returns its fields, its number of rows, each field's offset, and its block.
  nb::tuple Take(int64_t size, std::optional<double> beta, Seconds timeout, int64_t ahead) {
    // Without prefetching, the server applies the timeout, so that no request is left pending. Wait
    // a little longer here, to give the server's answer time to arrive.
    constexpr double kGrace = 0.3;
    CheckProcess();
    const Sample sample = {0, size, beta, ahead == 0 ? timeout : std::nullopt};
    const auto start = std::chrono::steady_clock::now();
    BufferConnection::Answer answer;
    bool has_arrived = false;
    // If Ctrl-C or an error ends the wait, a queue's rows must not go to a request that nobody
    // takes.
    absl::Cleanup withdraw = [&] {
      const ReleasedGil released;
      const std::lock_guard lock(mutex_);
      if (buffer_ != nullptr) buffer_->Withdraw(sample);
    };
    Wait(sample.timeout_seconds && *timeout >= 0 ? *timeout + kGrace : timeout,
         [&](Duration max_wait) {
           RETURN_IF_ERROR(buffer_->Ask(sample, 1 + ahead));
           // The first arrival ends the slice, so that Ctrl-C is noticed before the batch is taken.
           if (ahead == 0 && !has_arrived) {
             RETURN_IF_ERROR(buffer_->Await(sample, max_wait));
             has_arrived = true;
             return absl::DeadlineExceededError("the server did not answer in time");
           }
           ASSIGN_OR_RETURN(answer, buffer_->Take(sample, max_wait));
           // The answer may be to an earlier call's request, which had a shorter timeout. If so,
           // ask again.
           const bool is_early =
               std::chrono::steady_clock::now() - start < Duration(timeout.value_or(INFINITY));
           return is_early && TimedOut(answer.sampled.fault) ? answer.sampled.fault
                                                             : absl::OkStatus();
         });
    std::move(withdraw).Cancel();
    const auto& [number, fields, rows, fault, mass] = answer.sampled;
    Check(fault);
    if (fields != batch_spec_) {
      batch_fields_ = FieldsOf(fields);
      batch_spec_ = fields;
    }
    return nb::make_tuple(batch_fields_, rows, BlockOffsets(fields, rows),
                          ArrayOf(std::move(answer.block)));
  }

  std::vector<std::string> ShardsDown() {
    std::vector<std::string> addresses;
    Wait({}, [&](Duration /*max_wait*/) {
      addresses = buffer_->shards_down();
      return absl::OkStatus();
    });
    return addresses;
  }

  // Returns the rows of a queue that were delivered to this client, and that no call has returned.
  int64_t Close() {
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    const std::unique_ptr<BufferConnection> closed = std::move(buffer_);
    return closed == nullptr ? 0 : closed->untaken_rows();
  }

 private:
  template <typename Call>
  void Wait(Seconds timeout, Call call) {
    CheckProcess();
    // Another thread's turn is short, so even a call with no time left waits a little for its own.
    const Duration for_a_turn(std::clamp(timeout.value_or(INFINITY), 0.2, 1e6));
    CheckRemote(Interruptibly(timeout, [&](Timeout slice) -> absl::Status {
      // A thread holds the turnstile while it waits for the mutex, so the thread that has the mutex
      // cannot take it again first.
      std::unique_lock turnstile(turnstile_, for_a_turn);
      if (!turnstile) return absl::DeadlineExceededError("other threads kept the client busy");
      const std::lock_guard lock(mutex_);
      turnstile.unlock();
      return buffer_ == nullptr ? absl::OutOfRangeError("the client is closed") : call(*slice);
    }));
  }

  OwnerProcess owner_;
  std::timed_mutex turnstile_;
  std::mutex mutex_;  // Guards the buffer.
  std::unique_ptr<BufferConnection> buffer_;
  Spec spec_;
  std::vector<nb::object> names_;
  Spec batch_spec_;
  nb::dict batch_fields_;
};

}  // namespace

void BindRemoteBuffer(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<PythonRemoteBuffer>(module, "Remote")
      .def(nb::init<const nb::list&>())
      .def("check_process", &PythonRemoteBuffer::CheckProcess)
      .def("describe", &PythonRemoteBuffer::Describe, any)
      .def("set_fields", &PythonRemoteBuffer::SetFields)
      .def("add", &PythonRemoteBuffer::Add, nb::arg(), any, any, any, nb::arg())
      .def("update", &PythonRemoteBuffer::Rewrite)
      .def("update_priorities", &PythonRemoteBuffer::UpdatePriorities)
      .def("flush", &PythonRemoteBuffer::Flush, any)
      .def("sample", &PythonRemoteBuffer::Take, nb::arg(), any, any, nb::arg())
      .def("shards_down", &PythonRemoteBuffer::ShardsDown)
      .def("close", &PythonRemoteBuffer::Close);
}

}  // namespace rollpack::python
