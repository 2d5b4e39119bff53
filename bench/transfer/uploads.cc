// Times each method of uploading an already gathered batch from host memory to the device, until
// the upload completes.

#include <algorithm>
#include <cstring>
#include <numeric>

#include "bench/transfer/gpu_calls.h"
#include "bench/transfer/sample_rows.h"
#include "bench/transfer/transfer_bench.h"
#include "replay/encoding/bits.h"
#include "replay/store/row_layout.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class Uploads {
 public:
  Uploads(const TransferBench& bench, const SampleRows& rows, int64_t size, GpuCalls calls)
      : bench_(bench), device_(*bench.device), rows_(rows), calls_(std::move(calls)), ids_(size) {
    std::iota(ids_.begin(), ids_.end(), 0);
  }

  absl::StatusOr<Figures> Run() && {
    ASSIGN_OR_RETURN(const Block packed, Block::Create(bench_.spec, size(), bench_.device));
    ASSIGN_OR_RETURN(const Block arrived, packed.AllocateOnDevice());
    for (size_t i = 0; i < bench_.spec.size(); ++i) rows_.Write(i, size(), packed.data(i));
    RETURN_IF_ERROR(MeasurePlainCopies(packed, arrived));
    const RowLayout layout(bench_.spec);
    if (!std::ranges::all_of(layout.fields, &RowLayout::StoredField::is_plain)) {
      RETURN_IF_ERROR(About("packed_bits", MeasurePackedBits()));
      RETURN_IF_ERROR(MeasureSparseIndices(layout, packed));
    }
    return std::move(figures_);
  }

 private:
  int64_t size() const { return std::ssize(ids_); }

  // Overwrites `arrays` with junk, checks that `step` fills them with the batch, and then times
  // `step`.
  absl::Status Measure(const char* name, std::span<std::byte* const> arrays, int64_t bytes,
                       const TransferBench::Step& step) {
    for (size_t i = 0; i < arrays.size(); ++i) {
      const std::vector<std::byte> junk(size() * bench_.spec[i].bytes(), std::byte{0xee});
      RETURN_IF_ERROR(device_.Copy(arrays[i], junk.data(), std::ssize(junk), calls_.stream()));
      RETURN_IF_ERROR(calls_.Finish());
    }
    RETURN_IF_ERROR(step());
    RETURN_IF_ERROR(About(name, rows_.Check(device_, calls_.stream(), arrays, ids_)));
    return Time(name, bytes, step);
  }

  absl::Status Time(const char* name, int64_t bytes, const TransferBench::Step& step) {
    ASSIGN_OR_RETURN(figures_[name], bench_.Time(step, [&] { return calls_.Finish(); }));
    figures_[name]["bytes"] = device_.is_host() ? 0 : bytes;
    return absl::OkStatus();
  }

  absl::Status MeasurePlainCopies(const Block& packed, const Block& arrived) {
    const size_t fields = bench_.spec.size();
    std::vector<std::vector<std::byte>> pageable;
    std::vector<OwnedStream> streams;
    std::vector<std::byte*> to;
    GpuCalls::Copies pinned;
    for (size_t i = 0; i < fields; ++i) {
      pageable.emplace_back(packed.data(i), packed.data(i) + size() * bench_.spec[i].bytes());
      ASSIGN_OR_RETURN(streams.emplace_back(), device_.CreateStream(Device::Priority::kNormal));
      pinned.to.push_back(to.emplace_back(arrived.data(i)));
      pinned.from.push_back(packed.data(i));
      pinned.bytes.push_back(pageable[i].size());
    }
    const auto measure = [&](const char* name, const TransferBench::Step& step) {
      return Measure(name, to, size() * bench_.spec.row_bytes(), step);
    };
    const auto each = [&](bool from_pinned, bool own_stream) -> absl::Status {
      for (size_t i = 0; i < fields; ++i) {
        RETURN_IF_ERROR(device_.Copy(to[i], from_pinned ? packed.data(i) : pageable[i].data(),
                                     std::ssize(pageable[i]),
                                     own_stream ? streams[i].get() : calls_.stream()));
      }
      for (size_t i = 0; own_stream && i < fields; ++i) {
        RETURN_IF_ERROR(device_.Synchronize(streams[i].get()));
      }
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(measure("per_field_pageable", [&] { return each(false, false); }));
    RETURN_IF_ERROR(measure("per_field_pinned", [&] { return each(true, false); }));
    if (!device_.is_host()) {
      RETURN_IF_ERROR(measure("stream_per_field", [&] { return each(true, true); }));
    }
    if (calls_.is_gpu()) {
      RETURN_IF_ERROR(measure("batch_call", [&] { return calls_.CopyAll(pinned); }));
    }
    ASSIGN_OR_RETURN(const Block scratch, Block::Create(bench_.spec, size(), bench_.device));
    RETURN_IF_ERROR(measure("packed_afterwards", [&] {
      for (size_t i = 0; i < fields; ++i) std::ranges::copy(pageable[i], scratch.data(i));
      return scratch.CopyTo(arrived, calls_.stream());
    }));
    return measure("born_packed", [&] { return packed.CopyTo(arrived, calls_.stream()); });
  }

  // The buffer's own method: contiguous bit-packed rows, one copy, and the unpack kernel.
  absl::Status MeasurePackedBits() {
    ASSIGN_OR_RETURN(const auto buffer, ReplayBuffer::Create({.capacity = size(),
                                                              .spec = bench_.spec,
                                                              .sampler = Fifo{},
                                                              .device = bench_.device,
                                                              .route = Route::kStaged}));
    RETURN_IF_ERROR(rows_.AddTo(*buffer, size()));
    ASSIGN_OR_RETURN(const Batch checked, buffer->Get(ids_, calls_.stream()));
    RETURN_IF_ERROR(rows_.Check(checked, calls_.stream()));
    RETURN_IF_ERROR(
        Time("packed_bits", 0, [&] { return buffer->Get(ids_, calls_.stream()).status(); }));
    // The buffer counts bytes only for Sample. The first sample also uploads the unpack kernel's
    // description of the fields, so the second sample is measured.
    RETURN_IF_ERROR(buffer->Sample(size(), calls_.stream()).status());
    RETURN_IF_ERROR(calls_.Finish());
    const int64_t first = buffer->stats().batch_bytes;
    RETURN_IF_ERROR(rows_.AddTo(*buffer, size()));
    RETURN_IF_ERROR(buffer->Sample(size(), calls_.stream()).status());
    figures_["packed_bits"]["bytes"] = buffer->stats().batch_bytes - first;
    return absl::OkStatus();
  }

  // For each row of a field, the positions of its 1s.
  std::vector<std::vector<uint16_t>> PositionsOfOnes(const Block& packed, size_t field) const {
    const Field& type = bench_.spec[field];
    const uint64_t zero = 0;
    std::vector<std::vector<uint16_t>> ones(size());
    for (int64_t i = 0; i < size() * type.elements(); ++i) {
      if (std::memcmp(packed.data(field) + i * SizeOf(type.dtype), &zero, SizeOf(type.dtype)) == 0)
        continue;
      ones[i / type.elements()].push_back(static_cast<uint16_t>(i % type.elements()));
    }
    return ones;
  }

  // Uploads one block in which each bit field is a list of the 16-bit positions of its 1s, padded
  // to the length of the longest list.
  absl::Status MeasureSparseIndices(const RowLayout& layout, const Block& packed) {
    std::vector<Field> sent_fields;
    std::vector<Field> dense_fields;
    std::vector<std::vector<std::vector<uint16_t>>> ones(bench_.spec.size());
    for (size_t i = 0; i < bench_.spec.size(); ++i) {
      const Field& field = sent_fields.emplace_back(bench_.spec[i]);
      if (layout.fields[i].is_plain) continue;
      if (field.elements() >= ScatterJob::kUnused) return absl::OkStatus();
      dense_fields.push_back(field);
      ones[i] = PositionsOfOnes(packed, i);
      const auto width = std::ssize(std::ranges::max(ones[i], {}, std::ranges::size));
      sent_fields.back() = {field.name, {std::max<int64_t>(width, 1)}, DType::kUint16};
    }
    ASSIGN_OR_RETURN(Spec sent_spec, Spec::Create(std::move(sent_fields)));
    ASSIGN_OR_RETURN(Spec dense_spec, Spec::Create(std::move(dense_fields)));
    ASSIGN_OR_RETURN(const Block sent, Block::Create(std::move(sent_spec), size(), bench_.device));
    ASSIGN_OR_RETURN(const Block arrived, sent.AllocateOnDevice());
    ASSIGN_OR_RETURN(const Block dense,
                     Block::CreateOnDevice(std::move(dense_spec), size(), bench_.device));
    std::vector<std::byte*> to;
    std::vector<ScatterJob> jobs;
    for (size_t i = 0; i < bench_.spec.size(); ++i) {
      const Field& field = bench_.spec[i];
      to.push_back(!layout.fields[i].is_plain ? dense.data(jobs.size()) : arrived.data(i));
      if (layout.fields[i].is_plain) {
        rows_.Write(i, size(), sent.data(i));
        continue;
      }
      const int64_t width = sent.spec()[i].elements();
      const std::span<uint16_t> positions = sent.values<uint16_t>(field.name);
      std::ranges::fill(positions, ScatterJob::kUnused);
      for (const int64_t row : ids_) std::ranges::copy(ones[i][row], &positions[row * width]);
      jobs.push_back({reinterpret_cast<const uint16_t*>(arrived.data(i)), width, size(), to[i],
                      field.bytes(), SizeOf(field.dtype), PatternOfOne(field.dtype)});
    }
    return Measure("sparse_indices", to, std::ssize(sent.packed()), [&]() -> absl::Status {
      RETURN_IF_ERROR(sent.CopyTo(arrived, calls_.stream()));
      return calls_.Scatter(dense.packed(), jobs);
    });
  }

  const TransferBench& bench_;
  Device& device_;
  const SampleRows& rows_;
  const GpuCalls calls_;
  std::vector<int64_t> ids_;
  Figures figures_;
};

}  // namespace

absl::StatusOr<Figures> TimeUploads(const TransferBench& bench, const SampleRows& rows,
                                    int64_t size) {
  ASSIGN_OR_RETURN(GpuCalls calls, GpuCalls::Create(bench.device));
  return Uploads(bench, rows, size, std::move(calls)).Run();
}

}  // namespace rollpack
