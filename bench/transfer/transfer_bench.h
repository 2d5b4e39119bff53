// Times the ways in which batches can reach a device, and replies come back.
#ifndef ROLLPACK_BENCH_TRANSFER_TRANSFER_BENCH_H_
#define ROLLPACK_BENCH_TRANSFER_TRANSFER_BENCH_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "rollpack/device.h"
#include "rollpack/spec.h"

namespace rollpack {

using Figures = nlohmann::ordered_json;

class SampleRows;

// A method whose bytes arrive wrong fails the run with kDataLoss.
struct TransferBench {
  using Step = std::function<absl::Status()>;

  Spec spec = {};
  std::shared_ptr<Device> device = nullptr;
  std::vector<int64_t> sizes;  // Batch sizes, in rows.
  double density = 0;          // The fraction of 1s in fields that are stored as bits.
  int64_t store_bytes = 0;     // The store's size, counting rows as uncompressed.
  double seconds = 0;          // How long to measure each figure.

  absl::StatusOr<Figures> Run() const;

  // Measures the wall time of one step, after a warm-up. Each repeat calls `step` `steps` times,
  // and then calls `finish`, which waits for the device.
  absl::StatusOr<Figures> Time(const Step& step, const Step& finish, int64_t steps = 1) const;
};

// The parts of a run. The first two give figures by method, for one batch size.
absl::StatusOr<Figures> TimeUploads(const TransferBench& bench, const SampleRows& rows,
                                    int64_t size);
absl::StatusOr<Figures> TimeReplies(const TransferBench& bench, int64_t size);
// Adds "from_store" to the entry of each size in the report's "batches", and adds "overlap" to the
// report.
absl::Status TimeStores(const TransferBench& bench, const SampleRows& rows, Figures& report);

}  // namespace rollpack

#endif  // ROLLPACK_BENCH_TRANSFER_TRANSFER_BENCH_H_
