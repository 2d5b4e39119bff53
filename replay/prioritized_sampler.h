// Draws windows with replacement, in proportion to their masses: (priority + epsilon)^alpha.
#ifndef ROLLPACK_REPLAY_PRIORITIZED_SAMPLER_H_
#define ROLLPACK_REPLAY_PRIORITIZED_SAMPLER_H_

#include <vector>

#include <absl/status/status.h>

#include "replay/random.h"
#include "replay/sampler.h"
#include "replay/sum_tree.h"
#include "rollpack/replay_options.h"

namespace rollpack {

class PrioritizedSampler final : public Sampler {
 public:
  // Fails on a priority that is negative, not finite, or so large that a sum could overflow.
  static absl::Status CheckPriorities(const Prioritized& options,
                                      std::span<const double> priorities);

  PrioritizedSampler(const Prioritized& options, int64_t capacity, uint64_t seed);

  // For a row that is held, offered or not. A new row needs one of the two before its offer.
  void SetPriority(int64_t slot, double priority);
  // The highest priority so far, or 1 while none has been above 0.
  void SetDefaultPriority(int64_t slot);

  void Offer(int64_t slot) override;
  void Withdraw(int64_t slot) override;
  bool IsOffered(int64_t slot) const override { return offered_[slot]; }
  int64_t size() const override { return size_; }
  bool CanDraw(int64_t /*count*/) const override { return drawable_ > 0; }
  void Draw(const Draws& draws) override;

  void Save(const Ring& ring, ArchiveWriter& out) const override;
  void Load(const Ring& ring, ArchiveReader& in) override;

 private:
  void SetMass(int64_t slot, double mass);
  void SetLeaf(int64_t slot, double mass);

  Prioritized options_;
  Random random_;
  SumTree tree_;                  // Has the masses of the rows on offer.
  LargeVector<double> withheld_;  // Has those of the others.
  std::vector<bool> offered_;
  double highest_priority_ = 0;
  double highest_mass_ = 0;
  int64_t size_ = 0;
  int64_t drawable_ = 0;  // Leaves above 0.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_PRIORITIZED_SAMPLER_H_
