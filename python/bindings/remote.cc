// A RemoteBuffer that takes and gives Python's arrays.

#include <cstring>
#include <mutex>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>

#include "python/bindings/arrays.h"
#include "python/bindings/peers.h"
#include "python/bindings/service.h"
#include "schema/block_layout.h"
#include "service/remote_buffer.h"

namespace rollpack::python {
namespace {

using Duration = RemoteBuffer::Duration;

void FillBlock(const Spec& spec, const Rows& rows, std::byte* block) {
  const std::vector<int64_t> offsets = BlockOffsets(spec, rows.count);
  for (size_t i = 0; i < spec.size(); ++i) {
    const int64_t bytes = spec[i].bytes();
    const int64_t run = rows.columns[i].stride == bytes ? rows.count : 1;
    for (int64_t row = 0; row < rows.count; row += run) {
      std::memcpy(block + offsets[i] + row * bytes, rows.columns[i][row], run * bytes);
    }
    std::fill(block + offsets[i] + rows.count * bytes, block + offsets[i + 1], std::byte{0});
  }
}

// A NumPy array that owns the frame. Only a small one lies unaligned, and is copied.
nb::object ArrayOf(zmq::message_t frame) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(frame.data()) % alignof(int64_t) == 0;
  auto* const kept = is_aligned ? new zmq::message_t(std::move(frame))
                                : new zmq::message_t(frame.data(), frame.size());
  const nb::capsule owner(kept,
                          [](void* held) noexcept { delete static_cast<zmq::message_t*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, uint8_t>(kept->data(), {kept->size()}, owner));
}

// Its members but the buffer change only under the GIL.
class Remote {
 public:
  explicit Remote(nb::handle endpoint)
      : buffer_(Check(RemoteBuffer::Connect(EndpointFrom(endpoint)))) {}
  ~Remote() {
    if (!owner_.is_here()) std::ignore = buffer_.release();
  }

  nb::dict Describe(Seconds timeout) {
    bool asked = false;
    Description description;
    Wait(timeout, [&](Duration patience) {
      if (!std::exchange(asked, true)) buffer_->Refresh();
      ASSIGN_OR_RETURN(description, buffer_->Describe(patience));
      return absl::OkStatus();
    });
    nb::dict told;
    told["fields"] = FieldsOf(description.fields);
    told["complete"] = description.complete;
    told["sums_reward"] = description.sums_reward;
    told["stats"] = description.stats;
    told["is_queue"] = description.is_queue;
    return told;
  }

  void SetFields(const nb::dict& fields) {
    spec_ = SpecFrom(fields);
    names_ = NamesOf(spec_);
  }

  // False if the arrays need converting first.
  bool Add(const nb::dict& arrays, nb::handle streams, nb::handle priorities, Seconds timeout,
           bool converted) {
    Borrowed borrowed;
    const std::optional<Rows> rows = borrowed.RowsOf(spec_, names_, arrays, converted);
    if (!rows) return false;
    const Insert insert = {0, spec_, rows->count, PerRow<int64_t>(streams, rows->count, "streams"),
                           PerRow<double>(priorities, rows->count, "priorities")};
    const auto fill = [&](std::byte* block) { FillBlock(insert.fields, *rows, block); };
    Wait(timeout, [&](Duration patience) { return buffer_->Add(insert, fill, patience); });
    return true;
  }

  void UpdatePriorities(nb::handle array, nb::handle values) {
    const auto ids = PerRow<int64_t>(array, -1, "ids");
    const Update update = {0, ids, PerRow<double>(values, std::ssize(ids), "priorities")};
    Wait({}, [&](Duration patience) { return buffer_->UpdatePriorities(update, patience); });
  }

  void Flush(Seconds timeout) {
    Wait(timeout, [&](Duration patience) { return buffer_->Flush(patience); });
  }

  // The fields, the number of rows, where each field starts, and the block.
  nb::tuple Take(int64_t size, std::optional<double> beta, Seconds timeout, int64_t ahead) {
    // The server times a lone request out, so that none is left behind; allow for its answer's way.
    constexpr double kGrace = 1;
    const Sample sample = {0, size, beta, ahead == 0 ? timeout : std::nullopt};
    const auto start = std::chrono::steady_clock::now();
    RemoteBuffer::Answer answer;
    Wait(sample.timeout_seconds && *timeout >= 0 ? *timeout + kGrace : timeout,
         [&](Duration patience) {
           RETURN_IF_ERROR(buffer_->Ask(sample, 1 + ahead));
           ASSIGN_OR_RETURN(answer, buffer_->Take(sample, patience));
           // The request may have been an earlier call's, with less time.
           const bool is_early =
               std::chrono::steady_clock::now() - start < Duration(timeout.value_or(INFINITY));
           return is_early && TimedOut(answer.sampled.fault) ? answer.sampled.fault
                                                             : absl::OkStatus();
         });
    const auto& [number, fields, rows, fault] = answer.sampled;
    Check(fault);
    if (fields != batch_spec_) {
      batch_fields_ = FieldsOf(fields);
      batch_spec_ = fields;
    }
    return nb::make_tuple(batch_fields_, rows, BlockOffsets(fields, rows),
                          ArrayOf(std::move(answer.block)));
  }

  void Close() {
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    buffer_.reset();
  }

 private:
  template <typename Call>
  void Wait(Seconds timeout, Call call) {
    owner_.Check();
    CheckRemote(Interruptibly(timeout, [&](Timeout slice) -> absl::Status {
      // Threads take turns: one that comes holds the door, so the one inside cannot come back
      // first.
      std::unique_lock door(door_);
      const std::lock_guard lock(mutex_);
      door.unlock();
      return buffer_ == nullptr ? absl::OutOfRangeError("the client is closed") : call(*slice);
    }));
  }

  Owner owner_;
  std::mutex door_;
  std::mutex mutex_;  // Guards the buffer.
  std::unique_ptr<RemoteBuffer> buffer_;
  Spec spec_;
  std::vector<nb::object> names_;
  Spec batch_spec_;
  nb::dict batch_fields_;
};

}  // namespace

void BindRemote(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Remote>(module, "Remote")
      .def(nb::init<nb::handle>())
      .def("describe", &Remote::Describe, any)
      .def("set_fields", &Remote::SetFields)
      .def("add", &Remote::Add, nb::arg(), any, any, any, nb::arg())
      .def("update_priorities", &Remote::UpdatePriorities)
      .def("flush", &Remote::Flush, any)
      .def("sample", &Remote::Take, nb::arg(), any, any, nb::arg())
      .def("close", &Remote::Close);
}

}  // namespace rollpack::python
