// Draws from shards that are queues. Each window comes once, and each shard's come in their order.
//
// Windows are requested only once the shards have enough for the batch. If another client takes
// some first, or a shard goes down, those that have come wait here for the rest.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "rollpack/schema/status.h"
#include "service/shards/join_rows.h"
#include "service/shards/shard_draws.h"

namespace rollpack {
namespace {

class QueueDraws final : public ShardDraws {
 public:
  explicit QueueDraws(Shards& shards) : shards_(shards), requests_(shards.size()) {}

  absl::StatusOr<std::optional<BufferConnection::Answer>> TryDraw(const Sample& sample,
                                                                  int64_t /*ahead*/,
                                                                  const WaitLimit& limit) override {
    while (untaken_rows() < sample.size) {
      if (!has_asked_) AskEach(std::vector<int64_t>(shards_.size()), sample.size);
      RETURN_IF_ERROR(Collect(limit));
      const int64_t missing = sample.size - untaken_rows();
      if (missing <= 0) break;
      const int64_t ready = ReadyWindows();
      // Closed queues deliver what they have left.
      const bool is_last =
          std::ranges::all_of(shards_, [](const Shard& shard) { return shard.mass().closed; });
      if (is_last && ready == 0 && untaken_rows() > 0) break;
      if (ready == 0 || (ready < missing && !is_last)) return std::nullopt;
      AskEach(Split(std::min(missing, ready), ready), sample.size);
    }
    return TakeRows(std::min(sample.size, untaken_rows()));
  }

  void Withdraw() override {
    for (size_t i = 0; i < shards_.size(); ++i) {
      if (requests_[i] && shards_[i].buffer().WithdrawOne(*requests_[i])) requests_[i].reset();
    }
    has_asked_ = false;
  }

  int64_t untaken_rows() const override {
    int64_t rows = -taken_of_first_;
    for (const Piece& piece : pieces_) rows += piece.answer.sampled.rows;
    return rows;
  }

 private:
  int64_t ReadyIn(size_t shard) const {
    return static_cast<int64_t>(std::min(shards_[shard].mass().total, 1e15));
  }
  int64_t ReadyWindows() const {
    int64_t ready = 0;
    for (size_t i = 0; i < shards_.size(); ++i) ready += ReadyIn(i);
    return ready;
  }

  // Shares `windows` among the shards, in proportion to what each has of the `ready`.
  std::vector<int64_t> Split(int64_t windows, int64_t ready) {
    std::vector<int64_t> counts(shards_.size());
    ++turn_;  // The shards take turns at being rounded up.
    for (size_t n = 0; n < shards_.size() && windows > 0; ++n) {
      const size_t i = (turn_ + n) % shards_.size();
      const double share = static_cast<double>(ReadyIn(i)) / static_cast<double>(ready);
      counts[i] = std::min({static_cast<int64_t>(std::ceil(share * static_cast<double>(windows))),
                            ReadyIn(i), windows});
      windows -= counts[i];
      ready -= ReadyIn(i);
    }
    return counts;
  }

  void AskEach(const std::vector<int64_t>& counts, int64_t batch_size) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      if (shards_[i].is_up() && !requests_[i]) requests_[i] = shards_[i].Ask(counts[i], batch_size);
    }
    has_asked_ = true;
  }

  absl::Status Collect(const WaitLimit& limit) {
    for (size_t i = 0; i < shards_.size(); ++i) {
      if (!requests_[i]) continue;
      ASSIGN_OR_RETURN(std::optional<Shard::Answer> answer, shards_[i].Take(*requests_[i], limit));
      if (answer || shards_[i].buffer().WithdrawOne(*requests_[i])) requests_[i].reset();
      if (!answer) continue;
      if (IsMistake(answer->sampled.fault)) return answer->sampled.fault;
      if (answer->sampled.rows > 0) pieces_.push_back({i, *std::move(answer)});
    }
    has_asked_ = false;
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<BufferConnection::Answer>> TakeRows(int64_t rows) {
    std::vector<RowSource> sources(rows);
    RowSource next = {0, taken_of_first_};
    for (RowSource& source : sources) {
      source = next;
      if (++next.row == pieces_[next.piece].answer.sampled.rows) next = {next.piece + 1, 0};
    }
    ASSIGN_OR_RETURN(BufferConnection::Answer batch, JoinRows(pieces_, sources, shards_));
    pieces_.erase(pieces_.begin(), pieces_.begin() + next.piece);
    taken_of_first_ = next.row;
    return batch;
  }

  Shards& shards_;
  std::vector<std::optional<uint64_t>> requests_;  // One for each shard at most.
  bool has_asked_ = false;
  size_t turn_ = 0;
  std::vector<Piece> pieces_;  // These windows have left their queues.
  int32_t taken_of_first_ = 0;
};

}  // namespace

std::unique_ptr<ShardDraws> ShardDraws::FromQueues(Shards& shards) {
  return std::make_unique<QueueDraws>(shards);
}

}  // namespace rollpack
