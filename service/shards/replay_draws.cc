// Draws with replacement, as from one buffer that has the rows of all the shards.
//
// Each row of a batch has a random number, which picks its shard in proportion to the shards'
// masses. The first requests go by the masses of earlier answers. Their own answers bring the
// current masses, and the same random numbers then pick again. Only a shard that has gained rows by
// that is asked a second time.

#include <algorithm>
#include <cmath>
#include <list>
#include <random>
#include <utility>
#include <vector>

#include "rollpack/schema/status.h"
#include "service/shards/join_rows.h"
#include "service/shards/shard_draws.h"

namespace rollpack {
namespace {

class ReplayDraws final : public ShardDraws {
 public:
  explicit ReplayDraws(Shards& shards) : shards_(shards) {}

  absl::StatusOr<std::optional<BufferConnection::Answer>> TryDraw(const Sample& sample,
                                                                  int64_t ahead,
                                                                  const WaitLimit& limit) override {
    const auto is_wanted = [&](const Draw& draw) {
      return std::ssize(draw.units) == sample.size && draw.beta == sample.beta;
    };
    // Both limits keep the requests in flight below kMaxSamplesInFlight.
    constexpr int64_t kMaxAhead = 7;
    constexpr size_t kMaxDraws = 12;
    for (auto n = std::ranges::count_if(draws_, is_wanted); n <= std::min(ahead, kMaxAhead); ++n) {
      if (draws_.size() == kMaxDraws) Drop(std::ranges::find_if_not(draws_, is_wanted));
      Start(sample);
    }
    const auto draw = std::ranges::find_if(draws_, is_wanted);
    if (std::exchange(draw->is_waiting, false)) AskEach(*draw, /*for_rows=*/false);
    do {
      RETURN_IF_ERROR(Collect(*draw, limit));
    } while (draw->mistake.ok() && AskForMissingRows(*draw));
    // A limiter has counted the rows that have come, so the draw keeps them while it waits.
    draw->is_waiting = draw->mistake.ok() && draw->picks.empty();
    if (draw->is_waiting) return std::nullopt;
    auto batch = Finish(*draw);
    Drop(draw);
    return batch;
  }

 private:
  struct Part {
    std::optional<uint64_t> request = std::nullopt;
    int64_t rows = 0;  // Received.
    SamplingMass mass = {};
    bool has_answered = false;
  };
  struct Draw {
    std::optional<double> beta;
    std::vector<double> units;         // For each row, from 0 up to 1.
    std::vector<Part> parts;           // For each shard.
    std::vector<int32_t> picks = {};   // For each row, its shard. Empty if no shard has any mass.
    std::vector<double> bounds = {};   // The running sums of the masses that `picks` went by.
    std::vector<int64_t> counts = {};  // For each shard, how often it was picked.
    std::vector<Piece> pieces = {};
    absl::Status mistake = {};
    bool is_waiting = false;  // The shards could not fill it, and must be asked anew.
  };

  void Start(const Sample& sample) {
    Draw& draw = draws_.emplace_back(
        Draw{sample.beta, std::vector<double>(sample.size), std::vector<Part>(shards_.size())});
    for (double& unit : draw.units) unit = static_cast<double>(random_() >> 11) * 0x1p-53;
    for (size_t i = 0; i < shards_.size(); ++i) draw.parts[i].mass = shards_[i].mass();
    PickShards(draw);
    AskEach(draw, /*for_rows=*/true);
  }

  // Asks every shard for its current mass.
  void AskEach(Draw& draw, bool for_rows) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      Part& part = draw.parts[i];
      const int64_t rows = for_rows && draw.counts[i] <= part.mass.allowed ? draw.counts[i] : 0;
      part.has_answered = false;
      part.mass = {};
      if (shards_[i].is_up())
        part.request = shards_[i].Ask(rows, std::ssize(draw.units), draw.beta);
    }
  }

  static void PickShards(Draw& draw) {
    std::vector<double> bounds;
    bounds.reserve(draw.parts.size());
    for (const Part& part : draw.parts)
      bounds.push_back(part.mass.total + (bounds.empty() ? 0 : bounds.back()));
    if (bounds == draw.bounds) return;
    const double total = bounds.back();
    // Rounding must not pick a shard that comes after the last with any mass.
    const auto last = std::ranges::find(bounds, total) - bounds.begin();
    draw.counts.assign(bounds.size(), 0);
    draw.picks.resize(total > 0 ? draw.units.size() : 0);
    for (size_t row = 0; row < draw.picks.size(); ++row) {
      int32_t shard = 0;
      for (int64_t i = 0; i < last; ++i) shard += draw.units[row] * total >= bounds[i] ? 1 : 0;
      ++draw.counts[draw.picks[row] = shard];
    }
    draw.bounds = std::move(bounds);
  }

  absl::Status Collect(Draw& draw, const WaitLimit& limit) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      Part& part = draw.parts[i];
      if (!part.request) continue;
      ASSIGN_OR_RETURN(std::optional<Shard::Answer> answer, shards_[i].Take(*part.request, limit));
      if (!answer) shards_[i].buffer().WithdrawOne(*part.request);
      part.request.reset();
      // A second answer cannot shift the shares again, so the asking ends.
      if (!std::exchange(part.has_answered, true) || !answer) part.mass = shards_[i].mass();
      part.mass.allowed = shards_[i].mass().allowed;
      if (answer && IsMistake(answer->sampled.fault)) draw.mistake = answer->sampled.fault;
      if (!answer || answer->sampled.rows == 0) continue;
      part.rows += answer->sampled.rows;
      draw.pieces.push_back({i, *std::move(answer)});
    }
    return absl::OkStatus();
  }

  // Picks among the shards whose limiters allow their shares. Waiting for the others could
  // deadlock, as their writers may be waiting for samples from these.
  static void PickAllowedShards(Draw& draw) {
    PickShards(draw);
    for (size_t i = 0; i < draw.parts.size();) {
      Part& part = draw.parts[i];
      if (draw.counts[i++] - part.rows <= std::max<int64_t>(part.mass.allowed, 0)) continue;
      part.mass.total = 0;
      PickShards(draw);
      i = 0;
    }
  }

  // Returns whether any row is missing.
  bool AskForMissingRows(Draw& draw) {
    PickAllowedShards(draw);
    bool asks = false;
    for (size_t i = 0; i < shards_.size(); ++i) {
      const int64_t missing = draw.counts[i] - draw.parts[i].rows;
      if (missing <= 0) continue;
      draw.parts[i].request = shards_[i].Ask(missing, std::ssize(draw.units), draw.beta);
      asks = true;
    }
    return asks;
  }

  absl::StatusOr<std::optional<BufferConnection::Answer>> Finish(const Draw& draw) const {
    RETURN_IF_ERROR(draw.mistake);
    const auto next_piece = [&](size_t shard, int32_t from) {
      while (from < std::ssize(draw.pieces) && draw.pieces[from].shard != shard) ++from;
      return RowSource{from, 0};
    };
    std::vector<RowSource> next(shards_.size());
    for (size_t i = 0; i < shards_.size(); ++i) next[i] = next_piece(i, 0);
    std::vector<RowSource> sources(draw.picks.size());
    for (size_t row = 0; row < sources.size(); ++row) {
      RowSource& own = next[draw.picks[row]];
      sources[row] = own;
      if (++own.row == draw.pieces[own.piece].answer.sampled.rows)
        own = next_piece(draw.picks[row], own.piece + 1);
    }
    ASSIGN_OR_RETURN(BufferConnection::Answer batch, JoinRows(draw.pieces, sources, shards_));
    Reweigh(draw, BatchExtras(batch));
    return batch;
  }

  // A window's probability is its shard's share of the mass, times its probability there. Its
  // weight is (smallest probability / its probability)^beta, where the smallest is that of any
  // shard.
  static void Reweigh(const Draw& draw, const BatchExtras& extras) {
    const double total = draw.bounds.back();
    double smallest = INFINITY;
    double beta = 0;
    std::vector<double> shares;
    for (const Part& part : draw.parts) {
      shares.push_back(part.mass.total / total);
      if (part.mass.total == 0) continue;
      smallest = std::min(smallest, part.mass.smallest / total);
      beta = std::max(beta, part.mass.beta);
    }
    for (size_t row = 0; row < draw.picks.size(); ++row) {
      const double probability = extras.probabilities[row] *= shares[draw.picks[row]];
      if (beta > 0)
        extras.weights[row] =
            static_cast<float>(std::pow(std::min(smallest / probability, 1.0), beta));
    }
  }

  void Drop(std::list<Draw>::iterator draw) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      if (const auto request = draw->parts[i].request) shards_[i].buffer().WithdrawOne(*request);
    }
    draws_.erase(draw);
  }

  Shards& shards_;
  std::list<Draw> draws_;  // Oldest first.
  std::mt19937_64 random_{std::random_device()()};
};

}  // namespace

std::unique_ptr<ShardDraws> ShardDraws::WithReplacement(Shards& shards) {
  return std::make_unique<ReplayDraws>(shards);
}

}  // namespace rollpack
