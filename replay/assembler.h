// What each kind of window makes of its rows.
#ifndef ROLLPACK_REPLAY_ASSEMBLER_H_
#define ROLLPACK_REPLAY_ASSEMBLER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/store.h"
#include "rollpack/block.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Single-threaded, apart from its const methods.
class Assembler {
 public:
  // Fails if the spec lacks a field that the window needs, or has one that it adds.
  static absl::StatusOr<Assembler> Create(const Spec& spec, const WindowOptions& window);

  // The stored fields, what the window adds, and last the ids, probabilities and weights.
  const Spec& batch_spec() const { return batch_spec_; }
  // Always false for a window that does not care.
  bool EndsEpisode(std::span<const Column> columns, int64_t row) const;

  // Fills all but the last three fields of a host block. `slots` has `length` for each window.
  void Fill(Store& store, std::span<const int64_t> slots, int64_t padding, const Block& to);

 private:
  Assembler() = default;
  absl::Status FindEndFlags();
  absl::StatusOr<Field> SetUpNStep();
  void FillNStep(Store& store, std::span<const int64_t> slots, int64_t padding, const Block& to);
  template <typename Real>
  void SumRewards(const Block& to) const;

  Spec spec_;
  WindowOptions window_;
  Spec batch_spec_;
  std::vector<size_t> end_flags_;
  std::optional<size_t> terminated_;
  size_t reward_ = 0;
  std::vector<bool> from_last_;  // For each field, whether NStep takes it from the last step.

  // Scratch.
  std::vector<Store::Fetch> fetches_;
  std::vector<int64_t> picked_;
  std::vector<int64_t> steps_;
  std::vector<std::byte> rewards_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ASSEMBLER_H_
