// Times sampling random rows from a large store, including the gather, and measures the gain from
// overlapping the sampling with training.

#include <algorithm>

#include "bench/transfer/gpu_calls.h"
#include "bench/transfer/sample_rows.h"
#include "bench/transfer/transfer_bench.h"
#include "replay/device/pages.h"
#include "replay/gather/copy.h"
#include "rollpack/prefetcher.h"
#include "rollpack/replay/random.h"
#include "rollpack/replay/worker_pool.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr int64_t kSteps = 16;  // Batches between two waits for the device.

// The baseline: a conventional buffer, fully optimized. It has an array for each field, on huge
// pages. It gathers into pinned memory with the same code and number of threads as ReplayBuffer,
// and copies each field to the device while the next field is gathered.
class PerFieldStore {
 public:
  static absl::StatusOr<PerFieldStore> Create(const TransferBench& bench, const SampleRows& rows,
                                              int64_t capacity) {
    PerFieldStore store(bench, capacity);
    for (size_t i = 0; i < bench.spec.size(); ++i) {
      ASSIGN_OR_RETURN(store.arrays_.emplace_back(),
                       AllocatePages(capacity * bench.spec[i].bytes()));
      rows.Write(i, capacity, store.arrays_[i].get());
    }
    return store;
  }

  absl::StatusOr<Figures> Measure(const SampleRows& rows, const GpuCalls& calls, int64_t size) {
    std::vector<Slot> slots;
    while (slots.size() < (bench_.device->is_host() ? 1 : 3)) {
      ASSIGN_OR_RETURN(const Block host, Block::Create(bench_.spec, size, bench_.device));
      ASSIGN_OR_RETURN(const Block arrived, host.DeviceTwin());
      ASSIGN_OR_RETURN(std::unique_ptr<Event> copied, bench_.device->CreateEvent());
      slots.push_back({host, arrived, std::move(copied)});
    }
    ids_.resize(size);
    size_t turn = 0;
    const auto step = [&] { return Send(slots[turn++ % slots.size()], calls.stream()); };
    RETURN_IF_ERROR(step());
    std::vector<const std::byte*> arrays(arrays_.size());
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = slots[0].arrived.data(i);
    RETURN_IF_ERROR(About("per_field", rows.Check(*bench_.device, calls.stream(), arrays, ids_)));
    ASSIGN_OR_RETURN(Figures figures, bench_.Time(step, [&] { return calls.Finish(); }, kSteps));
    figures["bytes"] = bench_.device->is_host() ? 0 : size * bench_.spec.row_bytes();
    return figures;
  }

 private:
  struct Slot {
    Block host;
    Block arrived;
    std::unique_ptr<Event> copied;
  };

  PerFieldStore(const TransferBench& bench, int64_t capacity)
      : bench_(bench), capacity_(capacity) {}

  absl::Status Send(const Slot& slot, Stream stream) {
    constexpr int64_t kAhead = 16;
    RETURN_IF_ERROR(slot.copied->Wait());
    for (int64_t& id : ids_) id = random_.Below(capacity_);
    const bool past_cache = std::ssize(ids_) * bench_.spec.row_bytes() >= kLargeBatch;
    for (size_t field = 0; field < arrays_.size(); ++field) {
      const int64_t bytes = bench_.spec[field].bytes();
      const std::byte* const from = arrays_[field].get();
      std::byte* const to = slot.host.data(field);
      const std::span<const int64_t> ids = ids_;
      workers_.Run(std::ssize(ids), bytes, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          if (i + kAhead < end) Prefetch(from + ids[i + kAhead] * bytes, bytes);
          CopyValue(to + i * bytes, from + ids[i] * bytes, bytes, past_cache);
        }
        if (past_cache) FinishCopiesPastCache();
      });
      RETURN_IF_ERROR(
          bench_.device->Copy(slot.arrived.data(field), to, std::ssize(ids) * bytes, stream));
    }
    return slot.copied->Record(stream);
  }

  const TransferBench& bench_;
  int64_t capacity_;
  std::vector<Memory> arrays_;
  WorkerPool workers_{0};
  Random random_;
  std::vector<int64_t> ids_;
};

absl::StatusOr<Figures> TimeSamples(const TransferBench& bench, const SampleRows& rows,
                                    const GpuCalls& calls, ReplayBuffer& buffer, int64_t size) {
  {
    ASSIGN_OR_RETURN(const Batch batch, buffer.Sample(size, calls.stream()));
    RETURN_IF_ERROR(rows.Check(batch, calls.stream()));
  }
  const ReplayStats before = buffer.stats();
  ASSIGN_OR_RETURN(Figures figures,
                   bench.Time([&] { return buffer.Sample(size, calls.stream()).status(); },
                              [&] { return calls.Finish(); }, kSteps));
  const ReplayStats after = buffer.stats();
  figures["bytes"] = (after.batch_bytes - before.batch_bytes) / (after.batches - before.batches);
  return figures;
}

// The simulated training step takes as long as sampling one batch.
absl::StatusOr<Figures> TimeOverlap(const TransferBench& bench, const GpuCalls& calls,
                                    ReplayBuffer& buffer, int64_t size, double batch_us) {
  // A long run, so that prefetched batches barely affect the time.
  constexpr int64_t kLongRun = 4 * kSteps;
  const auto finish = [&] { return calls.Finish(); };
  const auto train = [&] { return calls.Busy(batch_us); };
  Figures figures = {{"rows", size}, {"route", NameOf(buffer.stats().route)}};
  ASSIGN_OR_RETURN(figures["compute_alone"], bench.Time(train, finish, kSteps));
  const auto in_turn = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Batch batch, buffer.Sample(size, calls.stream()));
    RETURN_IF_ERROR(train());
    return finish();
  };
  ASSIGN_OR_RETURN(figures["copy_then_train"], bench.Time(in_turn, finish, kSteps));
  Prefetcher batches(buffer, size, /*depth=*/2);
  const auto overlapped = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Batch batch, batches.Next(calls.stream()));
    return train();
  };
  ASSIGN_OR_RETURN(figures["overlapped"], bench.Time(overlapped, finish, kLongRun));
  return figures;
}

}  // namespace

absl::Status TimeStores(const TransferBench& bench, const SampleRows& rows, Figures& report) {
  const int64_t capacity = std::max<int64_t>(bench.store_bytes / bench.spec.row_bytes(), 2);
  report["store_rows"] = capacity;
  report["gather_threads"] = WorkerPool(0).threads();
  ASSIGN_OR_RETURN(const GpuCalls calls, GpuCalls::Create(bench.device));
  {
    ASSIGN_OR_RETURN(PerFieldStore store, PerFieldStore::Create(bench, rows, capacity));
    for (Figures& batch : report["batches"]) {
      ASSIGN_OR_RETURN(batch["from_store"]["per_field"], store.Measure(rows, calls, batch["rows"]));
    }
  }
  const auto largest = std::ranges::max_element(bench.sizes) - bench.sizes.begin();
  double fastest = INFINITY;
  for (const Route route : {Route::kStaged, Route::kMapped, Route::kResident}) {
    if (route != Route::kStaged && bench.device->is_host()) break;
    const auto buffer = ReplayBuffer::Create(
        {.capacity = capacity, .spec = bench.spec, .device = bench.device, .route = route});
    if (route == Route::kResident && absl::IsResourceExhausted(buffer.status())) break;
    RETURN_IF_ERROR(buffer.status());
    RETURN_IF_ERROR(rows.AddTo(**buffer, capacity));
    for (Figures& batch : report["batches"]) {
      const auto figures = TimeSamples(bench, rows, calls, **buffer, batch["rows"]);
      RETURN_IF_ERROR(About(NameOf(route), figures.status()));
      batch["from_store"][NameOf(route)] = *figures;
    }
    const double batch_us = report["batches"][largest]["from_store"][NameOf(route)]["median_us"];
    if (route == Route::kResident || batch_us >= fastest) continue;
    fastest = batch_us;
    ASSIGN_OR_RETURN(report["overlap"],
                     TimeOverlap(bench, calls, **buffer, bench.sizes[largest], batch_us));
  }
  return absl::OkStatus();
}

}  // namespace rollpack
