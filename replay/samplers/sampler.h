// Chooses the windows of a batch.
#ifndef ROLLPACK_REPLAY_SAMPLERS_SAMPLER_H_
#define ROLLPACK_REPLAY_SAMPLERS_SAMPLER_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <absl/status/status.h>

#include "replay/files/archive.h"
#include "replay/store/ring.h"
#include "rollpack/replay/random.h"
#include "rollpack/replay_options.h"
#include "rollpack/schema/sampling_mass.h"

namespace rollpack {

// A sampler knows each window by the slot of its first row, and knows nothing of the rows' bytes.
// The buffer's lock guards it.
class Sampler {
 public:
  // Where Draw writes. Each span has an entry for every window of the batch.
  struct Draws {
    std::span<int64_t> slots;
    std::span<double> probabilities;
    std::span<float> weights;
    std::optional<double> beta;  // If set, overrides a prioritized sampler's own beta.

    // The entries from position `first` on.
    Draws From(size_t first) const {
      return {slots.subspan(first), probabilities.subspan(first), weights.subspan(first), beta};
    }
    void SetEqual(double probability) const {
      std::ranges::fill(probabilities, probability);
      std::ranges::fill(weights, 1);
    }
  };

  // The sampler that `options` name. `ring` must outlive it.
  static std::unique_ptr<Sampler> Create(const ReplayOptions& options, const Ring& ring);

  virtual ~Sampler() = default;

  // The source of chance for all draws. Save and Load keep its state.
  Random& random() { return random_; }
  const Random& random() const { return random_; }

  // The windows that start in `count` neighbouring slots are complete, and may now be drawn.
  virtual void Insert(int64_t slot, int64_t count) = 0;
  // The rows in these slots are evicted, whether or not a complete window starts there.
  virtual void Remove(int64_t slot, int64_t count) = 0;
  virtual bool Contains(int64_t slot) const = 0;
  // How many windows may be drawn.
  virtual int64_t size() const = 0;

  // `beta` is as in Draws.
  virtual SamplingMass Mass(std::optional<double> /*beta*/) {
    return {static_cast<double>(size())};
  }

  virtual bool CanDraw(int64_t count) const = 0;
  virtual void Draw(const Draws& draws) = 0;
  // Whether the windows of a prefetched batch that nobody took must come in a later batch.
  virtual bool owes_unused_draws() const { return false; }

  // For a sampler that delivers each window once. Its drawn windows are "in delivery" until
  // FinishDelivery is given the slots of that draw. Windows that were not delivered, such as those
  // of a prefetched batch that nobody took, can then be drawn again.
  virtual int64_t in_delivery() const { return 0; }
  // As FinishDelivery, for all windows in delivery, none of which was delivered.
  virtual void CancelDeliveries() {}
  virtual void FinishDelivery(std::span<const int64_t> /*slots*/, bool /*delivered*/) {}
  // Puts these ready windows in delivery, wherever they are in the order. Returns false, and
  // changes nothing, if one of them is not ready.
  virtual bool StartDelivery(std::span<const int64_t> /*slots*/) { return false; }
  // Whether a closed buffer can still deliver windows, given that `arriving_rows` rows are still
  // being downloaded.
  virtual bool HasWindowsAfterClose(int64_t /*arriving_rows*/) const { return false; }

  // For a sampler with priorities. has_priorities and CheckPriorities may be called without the
  // buffer's lock.
  virtual bool has_priorities() const { return false; }
  virtual absl::Status CheckPriorities(std::span<const double> /*priorities*/) const {
    return absl::OkStatus();
  }
  // Is called for each new row before Insert, and again for each priority update. An empty
  // `priority` stands for the sampler's default.
  virtual void SetPriority(int64_t /*slot*/, std::optional<double> /*priority*/) {}
  virtual bool HasHigherPriority(int64_t /*slot*/, int64_t /*than_slot*/) const { return false; }

  // `ring` says which slots are in use. Call Load only on a newly created sampler.
  virtual void Save(const Ring& ring, ArchiveWriter& out) const = 0;
  virtual void Load(const Ring& ring, ArchiveReader& in) = 0;

 protected:
  // Reads a count and that many slots, and inserts them in order.
  void LoadWindows(const Ring& ring, ArchiveReader& in);

 private:
  Random random_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_SAMPLERS_SAMPLER_H_
