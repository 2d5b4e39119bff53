// Lays out the batches of each kind of window, and computes fields such as n-step returns.
#ifndef ROLLPACK_REPLAY_WINDOWS_WINDOW_ASSEMBLER_H_
#define ROLLPACK_REPLAY_WINDOWS_WINDOW_ASSEMBLER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/gather/gatherer.h"
#include "replay/store/store.h"
#include "replay/windows/gather_plan.h"
#include "replay/windows/window_tracker.h"
#include "rollpack/block.h"
#include "rollpack/replay/field_roles.h"
#include "rollpack/replay/random.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Whether a value of any dtype is nonzero. -0.0 counts as zero.
bool IsSet(const std::byte* value, DType dtype);

// The base class assembles windows that only copy their rows: none, Rollout and Sequence. Only one
// thread may call Assemble at a time. Any thread may call the public const methods.
class WindowAssembler {
 public:
  // The windows that a sampler has drawn, and where to find their rows.
  struct Drawn {
    std::span<const int64_t> first_slots;
    const Store& store;
    WindowTracker& windows;
    Random& random;
  };

  // Fails if the spec lacks a field that the window needs, or already has a field that the window
  // adds. A new kind of window is chosen here.
  static absl::StatusOr<std::unique_ptr<WindowAssembler>> Create(const ReplayOptions& options);

  virtual ~WindowAssembler() = default;

  // The plan's batch has the stored fields, then any field that the window adds, and last the ids,
  // probabilities and weights.
  const GatherPlan& gather_plan() const { return gather_plan_; }
  // Empty for kinds of window that ignore episode ends.
  const std::vector<size_t>& end_flags() const { return end_flags_; }
  // Fails if a field that is an end flag only by a guess from its name holds more than 0 and 1.
  absl::Status CheckFlagValues(const Rows& rows) const;
  bool EndsEpisode(std::span<const Column> columns, int64_t row) const;

  // Fills the window's own computed fields, and returns the gather plan's lists of slots. The lists
  // are valid until the next call.
  virtual std::span<const int64_t> Assemble(const Drawn& drawn, const Block& computed_fields);

 protected:
  // Fills in `plan` but for its batch, and returns the field that the window adds, if any.
  virtual absl::StatusOr<std::vector<Field>> Plan(const FieldRoles& roles, GatherPlan& plan);

  const Spec& spec() const { return spec_; }
  // Copies one field of some rows. The second form returns scratch, which its next call reuses.
  void Gather(const Store& store, std::span<const int64_t> slots, size_t field, std::byte* to);
  const std::byte* Gather(const Store& store, std::span<const int64_t> slots, size_t field);

 private:
  absl::Status SetUp(const ReplayOptions& options);

  Spec spec_;
  WindowShape shape_;
  GatherPlan gather_plan_;
  std::vector<size_t> end_flags_;
  std::vector<size_t> guessed_flags_;
  Gatherer gatherer_;
  std::vector<std::byte> gathered_;
};

// These two are in nstep_windows.cc and hindsight_windows.cc.
std::unique_ptr<WindowAssembler> NewAssembler(const NStep& window);
std::unique_ptr<WindowAssembler> NewAssembler(const Hindsight& window);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WINDOWS_WINDOW_ASSEMBLER_H_
