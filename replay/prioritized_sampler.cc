#include "replay/prioritized_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "schema/status.h"

namespace rollpack {
namespace {

constexpr double kMaxMass = 1e290;

double MassOf(const Prioritized& options, double priority) {
  const double base = priority + options.epsilon;
  return base == 0 ? 0 : std::pow(base, options.alpha);
}

}  // namespace

absl::Status PrioritizedSampler::CheckPriorities(const Prioritized& options,
                                                 std::span<const double> priorities) {
  double highest = 0;
  for (size_t i = 0; i < priorities.size(); ++i) {
    if (!std::isfinite(priorities[i]) || priorities[i] < 0) {
      return Invalid("priorities: got ", priorities[i], " at position ", i,
                     ", expected a finite value of 0 or more, such as an absolute error");
    }
    highest = std::max(highest, priorities[i]);
  }
  if (MassOf(options, highest) <= kMaxMass) return absl::OkStatus();
  return Invalid("priorities: ", highest, " to the power of alpha is too large to add up");
}

PrioritizedSampler::PrioritizedSampler(const Prioritized& options, int64_t capacity, uint64_t seed)
    : options_(options), random_{seed}, tree_(capacity), withheld_(capacity), offered_(capacity) {}

void PrioritizedSampler::SetPriority(int64_t slot, double priority) {
  const double mass = MassOf(options_, priority);
  if (priority > highest_priority_) {
    highest_priority_ = priority;
    highest_mass_ = mass;
  }
  SetMass(slot, mass);
}

void PrioritizedSampler::SetDefaultPriority(int64_t slot) {
  if (highest_priority_ == 0) {
    SetPriority(slot, 1);
  } else {
    SetMass(slot, highest_mass_);
  }
}

void PrioritizedSampler::SetMass(int64_t slot, double mass) {
  if (offered_[slot]) {
    SetLeaf(slot, mass);
  } else {
    withheld_[slot] = mass;
  }
}

void PrioritizedSampler::SetLeaf(int64_t slot, double mass) {
  drawable_ += (mass > 0 ? 1 : 0) - (tree_.mass(slot) > 0 ? 1 : 0);
  tree_.Set(slot, mass);
}

void PrioritizedSampler::Offer(int64_t slot) {
  offered_[slot] = true;
  ++size_;
  SetLeaf(slot, withheld_[slot]);
}

void PrioritizedSampler::Withdraw(int64_t slot) {
  if (!offered_[slot]) return;
  offered_[slot] = false;
  --size_;
  SetLeaf(slot, 0);
}

void PrioritizedSampler::Draw(const Draws& draws) {
  const double total = tree_.Total();
  const double least = tree_.Least();
  for (double& target : draws.probabilities) target = random_.Unit() * total;
  tree_.Find(draws.probabilities, draws.slots);
  const double beta = draws.beta.value_or(options_.beta);
  for (size_t i = 0; i < draws.slots.size(); ++i) {
    const double mass = tree_.mass(draws.slots[i]);
    draws.probabilities[i] = mass / total;
    // Weights are float32, whose pow is twice as fast, unless the ratio is too small for it.
    const double ratio = least / mass;
    draws.weights[i] = ratio > std::numeric_limits<float>::min()
                           ? std::pow(static_cast<float>(ratio), static_cast<float>(beta))
                           : static_cast<float>(std::pow(ratio, beta));
  }
}

void PrioritizedSampler::Save(const Ring& ring, ArchiveWriter& out) const {
  out.Integer(static_cast<int64_t>(random_.state));
  out.Real(highest_priority_);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) != kNoRow) out.Real(offered_[slot] ? tree_.mass(slot) : withheld_[slot]);
  }
  out.Integer(size_);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (offered_[slot]) out.Integer(slot);
  }
}

void PrioritizedSampler::Load(const Ring& ring, ArchiveReader& in) {
  random_.state = in.Integer();
  highest_priority_ = in.Real(0, std::numeric_limits<double>::max());
  highest_mass_ = MassOf(options_, highest_priority_);
  in.Require(highest_mass_ <= kMaxMass);
  for (int64_t slot = 0; slot < ring.capacity(); ++slot) {
    if (ring.IdAt(slot) != kNoRow) withheld_[slot] = in.Real(0, kMaxMass);
  }
  LoadOffers(ring, in);
}

}  // namespace rollpack
