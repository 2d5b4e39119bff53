#include "replay/samplers/prioritized_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr double kMaxMass = 1e290;

double MassOf(const Prioritized& options, double priority) {
  const double base = priority + options.epsilon;
  return base == 0 ? 0 : std::pow(base, options.alpha);
}

}  // namespace

absl::Status PrioritizedSampler::CheckPriorities(std::span<const double> priorities) const {
  double highest = 0;
  for (size_t i = 0; i < priorities.size(); ++i) {
    if (!std::isfinite(priorities[i]) || priorities[i] < 0) {
      return Invalid("priorities: got ", priorities[i], " at position ", i,
                     ", expected a finite value of 0 or more, such as an absolute error");
    }
    highest = std::max(highest, priorities[i]);
  }
  if (MassOf(options_, highest) <= kMaxMass) return absl::OkStatus();
  return Invalid("priorities: ", highest, " to the power of alpha is too large to add up");
}

PrioritizedSampler::PrioritizedSampler(const Prioritized& options, int64_t capacity)
    : options_(options), tree_(capacity), waiting_masses_(capacity), ready_(capacity) {}

void PrioritizedSampler::SetPriority(int64_t slot, std::optional<double> priority) {
  if (!priority && highest_priority_ > 0) return SetMass(slot, highest_mass_);
  const double mass = MassOf(options_, priority.value_or(1));
  if (priority.value_or(1) > highest_priority_) {
    highest_priority_ = priority.value_or(1);
    highest_mass_ = mass;
  }
  SetMass(slot, mass);
}

void PrioritizedSampler::SetMass(int64_t slot, double mass) {
  if (ready_[slot]) {
    SetLeaf(slot, mass);
  } else {
    waiting_masses_[slot] = mass;
  }
}

void PrioritizedSampler::SetLeaf(int64_t slot, double mass) {
  positive_leaves_ += (mass > 0 ? 1 : 0) - (tree_.mass(slot) > 0 ? 1 : 0);
  tree_.Set(slot, mass);
}

void PrioritizedSampler::Insert(int64_t slot, int64_t count) {
  for (int64_t at = slot; at < slot + count; ++at) {
    ready_[at] = true;
    SetLeaf(at, waiting_masses_[at]);
  }
  size_ += count;
}

void PrioritizedSampler::Remove(int64_t slot, int64_t count) {
  for (int64_t at = slot; at < slot + count; ++at) {
    if (!ready_[at]) continue;
    ready_[at] = false;
    --size_;
    SetLeaf(at, 0);
  }
}

double PrioritizedSampler::ScheduledBeta() const {
  if (options_.beta_batches == 0) return options_.beta;
  const double done = static_cast<double>(batches_) / static_cast<double>(options_.beta_batches);
  return std::lerp(options_.beta, options_.final_beta, std::min(done, 1.0));
}

SamplingMass PrioritizedSampler::Mass(std::optional<double> beta) {
  if (positive_leaves_ == 0) return {};
  return {tree_.Total(), tree_.MinPositive(), beta.value_or(ScheduledBeta())};
}

void PrioritizedSampler::Draw(const Draws& draws) {
  const double total = tree_.Total();
  const double min_mass = tree_.MinPositive();
  for (double& target : draws.probabilities) target = random().Unit() * total;
  tree_.Find(draws.probabilities, draws.slots);
  const double beta = draws.beta.value_or(ScheduledBeta());
  ++batches_;
  for (size_t i = 0; i < draws.slots.size(); ++i) {
    const double mass = tree_.mass(draws.slots[i]);
    draws.probabilities[i] = mass / total;
    // Weights are float32, and pow is twice as fast in float32. Only a ratio that is too small for
    // float32 takes the double path.
    const double ratio = min_mass / mass;
    draws.weights[i] = ratio > std::numeric_limits<float>::min()
                           ? std::pow(static_cast<float>(ratio), static_cast<float>(beta))
                           : static_cast<float>(std::pow(ratio, beta));
  }
}

void PrioritizedSampler::Save(const Ring& ring, ArchiveWriter& out) const {
  out.Integer(static_cast<int64_t>(random().state));
  out.Real(highest_priority_);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) != kNoRow) out.Real(MassAt(slot));
  }
  out.Integer(size_);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ready_[slot]) out.Integer(slot);
  }
  out.Integer(batches_);
}

void PrioritizedSampler::Load(const Ring& ring, ArchiveReader& in) {
  random().state = in.Integer();
  highest_priority_ = in.Real(0, std::numeric_limits<double>::max());
  highest_mass_ = MassOf(options_, highest_priority_);
  in.Require(highest_mass_ <= kMaxMass);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) != kNoRow) waiting_masses_[slot] = in.Real(0, kMaxMass);
  }
  LoadWindows(ring, in);
  if (in.version() >= 2) batches_ = in.Integer(0, int64_t{1} << 62);
}

}  // namespace rollpack
