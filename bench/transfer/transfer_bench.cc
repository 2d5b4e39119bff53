#include "bench/transfer/transfer_bench.h"

#include <algorithm>
#include <chrono>

#include "bench/transfer/sample_rows.h"
#include "replay/device/pages.h"
#include "rollpack/block.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// The speed of a large upload from pinned memory, in bytes per microsecond.
absl::StatusOr<double> LinkSpeed(const TransferBench& bench) {
  const int64_t bytes = std::min(int64_t{256} << 20, bench.store_bytes);
  ASSIGN_OR_RETURN(const Memory from, bench.device->AllocateHost(bytes));
  ASSIGN_OR_RETURN(const Memory to, bench.device->Allocate(bytes));
  ASSIGN_OR_RETURN(
      const Figures time,
      bench.Time([&] { return bench.device->Copy(to.get(), from.get(), bytes, nullptr); },
                 [&] { return bench.device->Synchronize(nullptr); }));
  return static_cast<double>(bytes) / time["median_us"].get<double>();
}

}  // namespace

absl::StatusOr<Figures> TransferBench::Time(const Step& step, const Step& finish,
                                            int64_t steps) const {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kWarmUps = 3;
  constexpr size_t kMinRepeats = kWarmUps + 7;
  constexpr size_t kMaxRepeats = 5000;
  std::vector<double> times;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  RETURN_IF_ERROR(finish());
  while (times.size() < kMinRepeats || (times.size() < kMaxRepeats && Clock::now() < end)) {
    const Clock::time_point start = Clock::now();
    for (int64_t i = 0; i < steps; ++i) RETURN_IF_ERROR(step());
    RETURN_IF_ERROR(finish());
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count() /
                    static_cast<double>(steps));
  }
  times.erase(times.begin(), times.begin() + kWarmUps);
  std::ranges::sort(times);
  return Figures{{"median_us", times[times.size() / 2]},
                 {"p10_us", times[times.size() / 10]},
                 {"p90_us", times[times.size() * 9 / 10]},
                 {"repeats", times.size()}};
}

absl::StatusOr<Figures> TransferBench::Run() const {
  constexpr double kCopies = 8;  // How many copies of a batch exist at once.
  const auto most = static_cast<double>(std::ranges::max(sizes));
  RETURN_IF_ERROR(About("the benchmark",
                        CheckMemoryHolds(kCopies * most * static_cast<double>(spec.row_bytes()) +
                                         static_cast<double>(store_bytes))));
  Figures report = {{"device", device->name()},
                    {"crossed_a_link", !device->is_host()},
                    {"row_bytes", spec.row_bytes()}};
  for (const Field& field : spec.fields()) report["fields"][field.name] = field.TypeString();
  if (!device->is_host()) {
    ASSIGN_OR_RETURN(const double speed, LinkSpeed(*this));
    report["link_gb_per_s"] = speed / 1e3;
  }
  const SampleRows rows(spec, density);
  for (const int64_t size : sizes) {
    Figures& batch = report["batches"].emplace_back(Figures{{"rows", size}});
    ASSIGN_OR_RETURN(Figures uploads, TimeUploads(*this, rows, size));
    ASSIGN_OR_RETURN(Figures replies, TimeReplies(*this, size));
    batch["uploads"] = std::move(uploads);
    batch["replies"] = std::move(replies);
  }
  RETURN_IF_ERROR(TimeStores(*this, rows, report));
  return report;
}

}  // namespace rollpack
