// Times downloading a policy's answer: three blocking copies against one packed copy.

#include <algorithm>
#include <cstring>
#include <random>

#include "bench/transfer/gpu_calls.h"
#include "bench/transfer/transfer_bench.h"
#include "rollpack/block.h"
#include "rollpack/env_spec.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<Figures> TimeReplies(const TransferBench& bench, int64_t size) {
  constexpr int64_t kActionsWithoutMask = 18;
  const std::optional<size_t> mask = bench.spec.Find(fields::kActionMask);
  const int64_t actions = mask ? bench.spec[*mask].elements() : kActionsWithoutMask;
  ASSIGN_OR_RETURN(const Spec spec, Spec::Create({{"action_probs", {actions}},
                                                  {"sample_probs", {actions}},
                                                  {"sample_indices", {}, DType::kInt64}}));
  ASSIGN_OR_RETURN(const GpuCalls calls, GpuCalls::Create(bench.device));
  ASSIGN_OR_RETURN(const Block answer, Block::Create(spec, size, bench.device));
  ASSIGN_OR_RETURN(const Block pinned, Block::Create(spec, size, bench.device));
  ASSIGN_OR_RETURN(const Block on_device, answer.AllocateOnDevice());
  std::ranges::generate(answer.packed(), [random = std::minstd_rand()]() mutable {
    return static_cast<std::byte>(random());
  });
  RETURN_IF_ERROR(answer.CopyTo(on_device, calls.stream()));
  std::vector<std::byte> pageable(answer.packed().size());

  Figures figures;
  const auto measure = [&](const char* name, const std::byte* arrived,
                           const TransferBench::Step& step) -> absl::Status {
    ASSIGN_OR_RETURN(figures[name], bench.Time(step, [&] { return calls.Finish(); }));
    figures[name]["bytes"] = bench.device->is_host() ? 0 : size * spec.row_bytes();
    for (size_t i = 0; i < spec.size(); ++i) {
      if (std::memcmp(arrived + answer.offset(i), answer.data(i), size * spec[i].bytes()) == 0)
        continue;
      return absl::DataLossError(absl::StrCat(name, ": a reply arrived with other bytes"));
    }
    return absl::OkStatus();
  };
  const auto one_by_one = [&]() -> absl::Status {
    for (size_t i = 0; i < spec.size(); ++i) {
      if (i > 0) RETURN_IF_ERROR(calls.Finish());
      RETURN_IF_ERROR(bench.device->Copy(&pageable[answer.offset(i)], on_device.data(i),
                                         size * spec[i].bytes(), calls.stream()));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(measure("three_blocking", pageable.data(), one_by_one));
  RETURN_IF_ERROR(measure("one_packed", pinned.packed().data(),
                          [&] { return on_device.CopyTo(pinned, calls.stream()); }));
  return figures;
}

}  // namespace rollpack
