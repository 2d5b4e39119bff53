#include "learner/run/loop/rank_sync.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "learner/metrics/json.h"
#include "rollpack/schema/status.h"

namespace rollpack {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Episode, total_reward, length, info)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ActorLoad, actors, arrivals)

namespace {

class OneRank final : public RankSync {
 public:
  OneRank(RunParts parts, const DataFlow& flow) : parts_(std::move(parts)), flow_(flow) {}

  absl::Status Refresh(double seconds, bool /*has_queued_batches*/, Progress& now) override {
    now.seconds = seconds;
    now.ledger.trained = flow_.trained_steps();
    return absl::OkStatus();
  }
  absl::Status interruption() const override { return parts_.interruption(); }

  absl::StatusOr<Turn> NextTurn(BatchSource& batches, std::chrono::milliseconds timeout) override {
    ASSIGN_OR_RETURN(const Batch batch, batches.Next(timeout));
    return Turn{.batch = batch, .transfers = batch.transfers()};
  }

  Ledger ledger() const override { return flow_.ledger(); }
  ServerStats server_stats() const override { return parts_.server.stats(); }
  std::vector<Episode> TakeEpisodes() override { return parts_.server.TakeEpisodes(); }

 private:
  const RunParts parts_;
  const DataFlow& flow_;
};

// What each rank tells the others in a Refresh.
struct RankReport {
  double seconds = 0;
  Ledger ledger;
  int64_t actors = 0;
  ActorLoad load;
  std::vector<Episode> episodes;
  absl::StatusCode stop_code = absl::StatusCode::kOk;
  std::string stop_message;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankReport, seconds, ledger, actors, load, episodes, stop_code,
                                   stop_message)

// The ranks wait for each other's batches, but not for long. A rank that is too slow sits out, and
// is not waited for again until it has a batch.
class SeveralRanks final : public RankSync {
 public:
  SeveralRanks(RunParts parts, const DataFlow& flow)
      : parts_(std::move(parts)),
        flow_(flow),
        ledger_(flow.ledger()),
        sat_out_(parts_.ranks.size()) {}

  absl::Status Refresh(double seconds, bool has_queued_batches, Progress& now) override {
    if (has_queued_batches) return absl::OkStatus();
    ASSIGN_OR_RETURN(std::vector<RankReport> reports, ExchangeReports(seconds));
    ledger_ = {};
    actors_ = 0;
    std::vector<RankAddress> addresses;
    for (size_t rank = 0; rank < reports.size(); ++rank) {
      RankReport& report = reports[rank];
      ledger_ += report.ledger;
      actors_ += report.actors;
      std::ranges::move(report.episodes, std::back_inserter(episodes_));
      NoteInterruption(rank, {report.stop_code, report.stop_message});
      if (!parts_.rank_addresses.empty())
        addresses.push_back({parts_.rank_addresses[rank], report.load});
    }
    parts_.server.SetRanks(addresses, own_rank());
    now.seconds = reports.front().seconds;
    now.ledger.trained = ledger_.trained;
    return absl::OkStatus();
  }
  absl::Status interruption() const override { return interruption_; }

  absl::StatusOr<Turn> NextTurn(BatchSource& batches, std::chrono::milliseconds timeout) override {
    if (!batch_)
      RETURN_IF_ERROR(
          Fetch(batches, sat_out_[own_rank()] ? std::chrono::milliseconds(0) : timeout));
    ASSIGN_OR_RETURN(
        const std::vector<Readiness> all,
        parts_.ranks.ExchangeValues(Readiness{batch_ ? 1 : 0, batch_ ? batch_->transfers() : 0,
                                              HasWaitedEnough() ? 1 : 0}));
    Turn turn = {.batch = std::nullopt, .contributors = 0};
    bool waits = false;
    for (size_t rank = 0; rank < all.size(); ++rank) {
      if (rank == own_rank()) turn.position = turn.contributors;
      turn.contributors += all[rank].has_batch;
      turn.transfers = std::max(turn.transfers, all[rank].transfers);
      waits = waits || (all[rank].has_batch == 0 && !sat_out_[rank]);
    }
    if (turn.contributors == 0 ||
        (waits && std::ranges::count(all, 1, &Readiness::is_impatient) == 0))
      return absl::DeadlineExceededError("a rank has no batch yet");
    for (size_t rank = 0; rank < all.size(); ++rank) sat_out_[rank] = all[rank].has_batch == 0;
    turn.batch = std::exchange(batch_, std::nullopt);
    held_steps_ = 0;
    last_turn_ = Clock::now();
    return turn;
  }

  Ledger ledger() const override { return ledger_; }
  ServerStats server_stats() const override {
    ServerStats stats = parts_.server.stats();
    stats.actors = actors_;
    return stats;
  }
  std::vector<Episode> TakeEpisodes() override { return std::exchange(episodes_, {}); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Readiness {
    int64_t has_batch;
    int64_t transfers;
    int64_t is_impatient;
  };

  size_t own_rank() const { return parts_.ranks.place().rank; }

  absl::Status Fetch(BatchSource& batches, std::chrono::milliseconds timeout) {
    const int64_t delivered = parts_.buffer.stats().delivered;
    absl::StatusOr<Batch> batch = batches.Next(timeout);
    if (absl::IsDeadlineExceeded(batch.status())) return absl::OkStatus();
    ASSIGN_OR_RETURN(batch_, std::move(batch));
    held_steps_ = parts_.buffer.stats().delivered - delivered;
    ready_at_ = Clock::now();
    return absl::OkStatus();
  }

  // A rank waits for the others for as long as its own batch took to come, so at worst a late rank
  // doubles one turn's time.
  bool HasWaitedEnough() const {
    constexpr Clock::duration kLeastPatience = std::chrono::milliseconds(200);
    if (!batch_ || parts_.config.run.deterministic) return false;
    return Clock::now() - ready_at_ > std::max(kLeastPatience, ready_at_ - last_turn_);
  }

  absl::StatusOr<std::vector<RankReport>> ExchangeReports(double seconds) {
    const absl::Status stop = parts_.interruption();
    RankReport own = {seconds,
                      flow_.ledger(),
                      parts_.server.stats().actors,
                      parts_.server.load(),
                      parts_.server.TakeEpisodes(),
                      stop.code(),
                      MessageOf(stop)};
    own.ledger.pending += held_steps_;
    std::string bytes;
    nlohmann::json::to_msgpack(nlohmann::json(own), bytes);
    ASSIGN_OR_RETURN(const std::vector<std::string> all, parts_.ranks.Exchange(bytes));
    std::vector<RankReport> reports;
    reports.reserve(all.size());
    for (const std::string& one : all) reports.push_back(nlohmann::json::from_msgpack(one));
    return reports;
  }

  // A failure outranks a request to stop.
  void NoteInterruption(size_t rank, const absl::Status& why) {
    if (why.ok() ||
        !(interruption_.ok() || (absl::IsCancelled(interruption_) && !absl::IsCancelled(why))))
      return;
    interruption_ = About(absl::StrCat("rank ", rank), why);
    if (parts_.interruption().ok())
      parts_.notify("stopping, because of " + MessageOf(interruption_));
  }

  const RunParts parts_;
  const DataFlow& flow_;
  // As of the latest Refresh.
  Ledger ledger_;
  int64_t actors_ = 0;
  std::vector<Episode> episodes_;
  absl::Status interruption_;

  std::optional<Batch> batch_;  // It waits for the other ranks.
  int64_t held_steps_ = 0;      // The steps that have left a queue with that batch.
  std::vector<bool> sat_out_;   // For each rank, in the latest turn.
  Clock::time_point last_turn_ = Clock::now();
  Clock::time_point ready_at_;
};

}  // namespace

std::unique_ptr<RankSync> RankSync::For(const RunParts& parts, const DataFlow& flow) {
  if (parts.ranks.size() == 1) return std::make_unique<OneRank>(parts, flow);
  return std::make_unique<SeveralRanks>(parts, flow);
}

}  // namespace rollpack
