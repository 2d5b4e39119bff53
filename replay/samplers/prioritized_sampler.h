// Draws windows with replacement, in proportion to their masses: (priority + epsilon)^alpha.
#ifndef ROLLPACK_REPLAY_SAMPLERS_PRIORITIZED_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLERS_PRIORITIZED_SAMPLER_H_

#include <vector>

#include <absl/status/status.h>

#include "replay/samplers/sampler.h"
#include "replay/samplers/sum_tree.h"
#include "rollpack/replay_options.h"

namespace rollpack {

class PrioritizedSampler final : public Sampler {
 public:
  PrioritizedSampler(const Prioritized& options, int64_t capacity);

  bool has_priorities() const override { return true; }
  // Fails on a priority that is negative, not finite, or so large that a sum could overflow.
  absl::Status CheckPriorities(std::span<const double> priorities) const override;
  // The default is the highest priority so far, or 1 while none has been above 0.
  void SetPriority(int64_t slot, std::optional<double> priority) override;
  bool HasHigherPriority(int64_t slot, int64_t than_slot) const override {
    return MassAt(slot) > MassAt(than_slot);
  }

  void Insert(int64_t slot, int64_t count) override;
  void Remove(int64_t slot, int64_t count) override;
  bool Contains(int64_t slot) const override { return ready_[slot]; }
  int64_t size() const override { return size_; }
  SamplingMass Mass(std::optional<double> beta) override;
  bool CanDraw(int64_t /*count*/) const override { return positive_leaves_ > 0; }
  void Draw(const Draws& draws) override;

  void Save(const Ring& ring, ArchiveWriter& out) const override;
  void Load(const Ring& ring, ArchiveReader& in) override;

 private:
  double MassAt(int64_t slot) const {
    return ready_[slot] ? tree_.mass(slot) : waiting_masses_[slot];
  }
  double ScheduledBeta() const;
  void SetMass(int64_t slot, double mass);
  void SetLeaf(int64_t slot, double mass);

  const Prioritized options_;
  SumTree tree_;                        // The masses of complete windows.
  LargeVector<double> waiting_masses_;  // The masses of rows whose windows are not complete.
  std::vector<bool> ready_;
  double highest_priority_ = 0;
  double highest_mass_ = 0;
  int64_t size_ = 0;
  int64_t batches_ = 0;
  int64_t positive_leaves_ = 0;  // How many leaves have a mass above 0, and so can be drawn.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_PRIORITIZED_SAMPLER_H_
