// What each kind of window makes of its rows.
#ifndef ROLLPACK_REPLAY_ASSEMBLER_H_
#define ROLLPACK_REPLAY_ASSEMBLER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/gatherer.h"
#include "replay/recipe.h"
#include "replay/store.h"
#include "rollpack/block.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Single-threaded, apart from its const methods.
class Assembler {
 public:
  // Fails if the spec lacks a field that the window needs, or has one that it adds.
  static absl::StatusOr<Assembler> Create(const Spec& spec, const WindowOptions& window);

  // Its batch has the stored fields, what the window adds, and last the ids, probabilities and
  // weights.
  const Recipe& recipe() const { return recipe_; }
  // Always false for a window that does not care.
  bool EndsEpisode(std::span<const Column> columns, int64_t row) const;

  // From the slots of each window's rows, fills the notes that the window adds, and returns the
  // recipe's lists. They are valid until the next call.
  std::span<const int64_t> Assemble(const Store& store, std::span<const int64_t> slots,
                                    const Block& notes);

 private:
  Assembler() = default;
  absl::Status FindEndFlags();
  absl::StatusOr<Field> SetUpNStep();
  void AssembleNStep(const Store& store, std::span<const int64_t> slots, const Block& notes);
  template <typename Real>
  void SumRewards(const Block& notes) const;

  Spec spec_;
  WindowOptions window_;
  Recipe recipe_;
  std::vector<size_t> end_flags_;
  std::optional<size_t> terminated_;
  size_t reward_ = 0;
  Gatherer gatherer_;

  // Scratch.
  std::vector<int64_t> lists_;
  std::vector<int64_t> steps_;
  std::vector<std::byte> rewards_;
  std::vector<std::byte> terminations_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ASSEMBLER_H_
