#include "python/bindings/buffer/buffer.h"

#include <utility>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/buffer/tensors.h"
#include "python/bindings/interop.h"
#include "rollpack/replay/sampler_traits.h"

namespace rollpack::python {
namespace {

Rows WithStreamsAndPriorities(Rows rows, nb::handle streams, nb::handle priorities) {
  rows.streams = PerRow<int64_t>(streams, rows.count, "streams");
  rows.priorities = PerRow<double>(priorities, rows.count, "priorities");
  return rows;
}

}  // namespace

Buffer::Buffer(std::unique_ptr<ReplayBuffer> buffer)
    : buffer_(std::move(buffer)), is_queue_(DeliversOnce(buffer_->options().sampler)) {
  FinishSetFields(absl::OkStatus());
}

ReplayOptions Buffer::options() const {
  return WithoutGil([&] { return buffer_->options(); });
}

void Buffer::SetFields(const nb::dict& all, const nb::dict& arrays, nb::handle streams,
                       nb::handle priorities) {
  const Spec spec = SpecFrom(all);
  BorrowedArrays borrowed;
  const Rows rows = WithStreamsAndPriorities(
      borrowed.RowsOf(spec, NamesOf(spec), arrays, true).value(), streams, priorities);
  FinishSetFields(WithoutGil([&] { return buffer_->SetFields(spec, &rows); }));
}

void Buffer::SetFieldsFrom(const nb::dict& all, int64_t count, const nb::list& descriptions) {
  const Spec spec = SpecFrom(all);
  const DescribedRows first(count, descriptions);
  FinishSetFields(WithoutGil([&] { return buffer_->SetFields(spec, first.rows()); }));
}

void Buffer::FinishSetFields(const absl::Status& set) {
  if (!absl::IsAlreadyExists(set)) Check(set);
  const ReplayOptions now = options();
  if (now.fields_follow || !names_.empty()) return;
  spec_ = now.spec;
  names_ = NamesOf(spec_);
}

nb::object Buffer::Add(const nb::dict& arrays, nb::handle streams, nb::handle priorities,
                       Seconds timeout, bool converted) {
  BorrowedArrays borrowed;
  if (const std::optional<Rows> rows = borrowed.RowsOf(spec_, names_, arrays, converted)) {
    return Store(WithStreamsAndPriorities(*rows, streams, priorities), timeout);
  }
  if (const std::optional<Rows> rows = borrowed.ConvertedRowsOf(spec_, names_, arrays)) {
    return Store(WithStreamsAndPriorities(*rows, streams, priorities), timeout);
  }
  const std::optional<Tensors> tensors = Tensors::Borrow(spec_, names_, arrays);
  if (!tensors) return nb::none();
  Rows rows = WithStreamsAndPriorities({tensors->count, {}}, streams, priorities);
  if (tensors->origin.device != nullptr) {
    return nb::cast(
        Download(tensors->origin,
                 {rows.count,
                  tensors->arrays,
                  {rows.streams.data(), std::ssize(rows.streams), DType::kInt64, false},
                  {rows.priorities.data(), std::ssize(rows.priorities), DType::kFloat64, false}},
                 timeout));
  }
  std::vector<Column> columns(spec_.size());
  for (size_t i = 0; i < spec_.size(); ++i)
    columns[i] = {tensors->arrays[i].data, spec_[i].bytes()};
  rows.columns = columns;
  return Store(rows, timeout);
}

FutureIds Buffer::AddFrom(const OpenDevice& device, uintptr_t stream, int64_t count,
                          const nb::list& descriptions, Seconds timeout) {
  const DescribedRows described(count, descriptions);
  return Download({device.device, AddressFrom(stream)}, described.rows(), timeout);
}

nb::object Buffer::Store(const Rows& rows, Seconds timeout) {
  const auto ids = NewIds(rows.count);
  Check(
      Interruptibly(timeout, [&](Timeout slice) { return buffer_->Add(rows, slice, ids.second); }));
  WarnOfEarlyEviction();
  return ids.first;
}

void Buffer::WarnOfEarlyEviction() {
  if (!buffer_->has_evicted_early() || std::exchange(has_warned_, true)) return;
  constexpr const char* kText =
      "the buffer is evicting rows before it is full, because they share too few frames, as in "
      "shuffled data or very short episodes; make it with reserve_frames=True to hold them all";
  if (PyErr_WarnEx(PyExc_RuntimeWarning, kText, /*stack_level=*/2) != 0) throw nb::python_error();
}

FutureIds Buffer::Download(const Origin& origin, const DeviceRows& rows, Seconds timeout) {
  WarnOfEarlyEviction();
  return Check(
      Interruptibly(timeout, [&](Timeout slice) { return buffer_->AddFrom(origin, rows, slice); }));
}

}  // namespace rollpack::python
