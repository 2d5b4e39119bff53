// Several servers as one buffer. The shards do not know of each other.

#include <algorithm>
#include <cmath>
#include <thread>
#include <utility>

#include "rollpack/schema/checks.h"
#include "rollpack/schema/status.h"
#include "service/shards/shard_draws.h"
#include "service/shards/shard_writes.h"

namespace rollpack {
namespace {

class ShardedBuffer final : public BufferConnection {
 public:
  ShardedBuffer(Shards shards, Duration wait_for_a_server)
      : shards_(std::move(shards)), wait_for_a_server_(wait_for_a_server), writes_(shards_) {}

  void Refresh() override {
    for (const Shard& shard : shards_) {
      if (shard.is_up()) shard.buffer().Refresh();
    }
  }

  absl::StatusOr<Description> Describe(Duration max_wait) override {
    const WaitLimit limit(max_wait);
    std::optional<Description> all;
    while (!all) {
      RETURN_IF_ERROR(ProbeShards());
      for (Shard& shard : shards_) {
        RETURN_IF_ERROR(shard.AwaitOrGoDown(limit, [&](Duration own_wait) {
          ASSIGN_OR_RETURN(const Description own, shard.buffer().Describe(own_wait));
          return Merge(own, all);
        }));
      }
      if (!all) RETURN_IF_ERROR(Pause(limit));
    }
    all->stats["shards"] = std::ssize(shards_);
    all->stats["shards_down"] = std::ssize(shards_down());
    if (draws_ == nullptr)
      draws_ =
          all->is_queue ? ShardDraws::FromQueues(shards_) : ShardDraws::WithReplacement(shards_);
    description_ = all;
    return *std::move(all);
  }

  absl::Status Add(const Insert& insert, FillBlock fill, Duration max_wait) override {
    const WaitLimit limit(max_wait);
    // Only a shard that has its fields knows whether it follows streams.
    const bool may_learn = insert.streams.empty() && !(description_ && description_->complete);
    if (may_learn) RETURN_IF_ERROR(Describe(max_wait).status());
    RETURN_IF_ERROR(ProbeShards());
    RETURN_IF_ERROR(
        writes_.Add(insert, fill, description_ && description_->follows_streams, limit));
    if (may_learn && !description_->complete) Refresh();
    return absl::OkStatus();
  }

  absl::Status UpdatePriorities(const Update& update, Duration max_wait) override {
    return writes_.UpdatePriorities(update, WaitLimit(max_wait));
  }

  absl::Status Flush(Duration max_wait) override {
    const WaitLimit limit(max_wait);
    // The first pass asks every shard for its acknowledgement, so that the waits overlap.
    for (const bool waits : {false, true}) {
      for (const Shard& shard : shards_) {
        const absl::Status flushed = shard.buffer().Flush(waits ? limit.left() : Duration(0));
        if (waits || !absl::IsDeadlineExceeded(flushed)) RETURN_IF_ERROR(shard.Named(flushed));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Ask(const Sample& sample, int64_t count) override {
    if (sample.size < 1 || sample.size > kMaxMessageRows)
      return Invalid("a batch needs a size from 1 to ", kMaxMessageRows, ", got ", sample.size);
    if (std::isnan(sample.beta.value_or(0))) return Invalid("beta: got NaN");
    ahead_ = count - 1;
    return absl::OkStatus();
  }

  absl::Status Await(const Sample& sample, Duration max_wait) override {
    if (FindDrawn(sample) != drawn_.end()) return absl::OkStatus();
    const WaitLimit limit(max_wait);
    if (draws_ == nullptr) RETURN_IF_ERROR(Describe(max_wait).status());
    while (true) {
      RETURN_IF_ERROR(ProbeShards());
      ASSIGN_OR_RETURN(std::optional<Answer> batch, draws_->TryDraw(sample, ahead_, limit));
      if (batch) {
        drawn_.emplace_back(sample, *std::move(batch));
        return absl::OkStatus();
      }
      RETURN_IF_ERROR(Pause(limit));
    }
  }

  absl::StatusOr<Answer> Take(const Sample& sample, Duration max_wait) override {
    RETURN_IF_ERROR(Await(sample, max_wait));
    const auto drawn = FindDrawn(sample);
    Answer batch = std::move(drawn->second);
    drawn_.erase(drawn);
    return batch;
  }

  int64_t untaken_rows() const override {
    if (draws_ == nullptr || !description_->is_queue) return 0;
    int64_t rows = draws_->untaken_rows();
    for (const auto& [sample, batch] : drawn_) rows += batch.sampled.rows;
    for (const Shard& shard : shards_) rows += shard.buffer().untaken_rows();
    return rows;
  }

  void Withdraw(const Sample& /*sample*/) override {
    if (draws_ != nullptr) draws_->Withdraw();
  }

  std::vector<std::string> shards_down() const override {
    std::vector<std::string> addresses;
    for (const Shard& shard : shards_) {
      if (!shard.is_up() && !shard.mass().closed) addresses.push_back(shard.address());
    }
    return addresses;
  }

 private:
  using Drawn = std::vector<std::pair<Sample, Answer>>;

  Drawn::iterator FindDrawn(const Sample& sample) {
    return std::ranges::find_if(drawn_, [&](const auto& drawn) {
      return drawn.first.size == sample.size && drawn.first.beta == sample.beta;
    });
  }

  // Adds one shard's description to that of the others.
  absl::Status Merge(const Description& own, std::optional<Description>& all) {
    if (own.sampling.empty()) return Invalid("its rollpack is too old to be a shard");
    if (!all) {
      all = own;
      return absl::OkStatus();
    }
    if (own.sampling != all->sampling)
      return Invalid("its sampler or its window differs from that of an earlier shard");
    if (own.complete && !all->complete) {
      all->fields = own.fields;
      all->complete = true;
      all->follows_streams = own.follows_streams;
    }
    for (const auto& [name, count] : own.stats) all->stats[name] += count;
    return absl::OkStatus();
  }

  absl::Status ProbeShards() {
    for (Shard& shard : shards_) RETURN_IF_ERROR(shard.ProbeIfDown());
    if (std::ranges::any_of(shards_, &Shard::is_up)) without_a_server_ = {};
    return absl::OkStatus();
  }

  // Waits a moment before the shards are asked again. Fails if the caller should not ask again.
  absl::Status Pause(const WaitLimit& limit) {
    if (std::ranges::all_of(shards_, [](const Shard& shard) { return shard.mass().closed; }))
      return absl::OutOfRangeError("the shards have closed");
    if (std::ranges::none_of(shards_, &Shard::is_up) && without_a_server_ >= wait_for_a_server_) {
      without_a_server_ = {};
      return absl::UnavailableError(
          absl::StrCat("no word from any shard for ", wait_for_a_server_.count(), " s"));
    }
    const Duration pause = std::min(limit.left(), Duration(0.002));
    if (pause.count() == 0)
      return absl::DeadlineExceededError("no batch came from the shards in time");
    std::this_thread::sleep_for(pause);
    without_a_server_ += pause;
    return absl::OkStatus();
  }

  Shards shards_;
  const Duration wait_for_a_server_;
  Duration without_a_server_{};
  ShardWrites writes_;
  // Describe sets these two.
  std::optional<Description> description_;
  std::unique_ptr<ShardDraws> draws_;
  int64_t ahead_ = 0;
  Drawn drawn_;  // Batches that Await has drawn, and Take has not returned.
};

}  // namespace

absl::StatusOr<std::unique_ptr<BufferConnection>> BufferConnection::Connect(
    const std::vector<Endpoint>& endpoints) {
  if (endpoints.empty()) return Invalid("address: the list of shards is empty");
  if (endpoints.size() == 1) return RemoteBuffer::Connect(endpoints.front());
  Shards shards;
  for (const Endpoint& endpoint : endpoints) {
    if (std::ranges::count(endpoints, endpoint.address, &Endpoint::address) > 1)
      return Invalid("address: the list of shards has ", Quote(endpoint.address), " twice");
    ASSIGN_OR_RETURN(std::unique_ptr<RemoteBuffer> buffer, RemoteBuffer::Connect(endpoint));
    buffer->Refresh();  // The shards' handshakes overlap.
    shards.emplace_back(endpoint.address, std::move(buffer));
  }
  return std::make_unique<ShardedBuffer>(std::move(shards), endpoints.front().wait);
}

}  // namespace rollpack
