#include "service/server/actor_directory.h"

#include <utility>

namespace rollpack {

ActorDirectory::ActorDirectory(std::optional<EnvSpec> spec,
                               const std::vector<std::string>& thread_addresses)
    : spec_(std::move(spec)) {
  threads_.Resize(thread_addresses.size());
  for (size_t i = 0; i < thread_addresses.size(); ++i) threads_.SetAddress(i, thread_addresses[i]);
}

std::optional<EnvSpec> ActorDirectory::spec() const {
  const std::lock_guard lock(mutex_);
  return spec_;
}

absl::Status ActorDirectory::Expect(const EnvSpec& spec) {
  const std::lock_guard lock(mutex_);
  if (spec_) return spec_->Expect(spec);
  spec_ = spec;
  return absl::OkStatus();
}

std::vector<int64_t> ActorDirectory::AssignStreams(const std::shared_ptr<InferenceJob>& job,
                                                   int64_t envs) {
  const std::lock_guard lock(mutex_);
  return streams_.Assign(job, envs);
}

int64_t ActorDirectory::NextActorNumber() {
  const std::lock_guard lock(mutex_);
  return next_actor_number_++;
}

void ActorDirectory::SetRanks(const std::vector<RankAddress>& ranks, size_t own_rank) {
  const std::lock_guard lock(mutex_);
  own_rank_ = own_rank;
  ranks_.Resize(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    ranks_.SetAddress(i, ranks[i].address);
    ranks_.SetLoad(i, i == own_rank ? threads_.total() : ranks[i].load);
  }
}

void ActorDirectory::SetLoad(size_t thread, const ActorLoad& load) {
  const std::lock_guard lock(mutex_);
  threads_.SetLoad(thread, load);
  if (ranks_.size() > 0) ranks_.SetLoad(own_rank_, threads_.total());
}

ActorLoad ActorDirectory::load() const {
  const std::lock_guard lock(mutex_);
  return threads_.total();
}

std::optional<Welcome> ActorDirectory::Redirect(size_t thread, const Hello& hello) {
  if (!hello.follows_redirects || thread != 0 || (hello.ticket & kThreadIsChosen) != 0)
    return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto to = [](const std::string& address, uint8_t ticket) {
    return Welcome{.env = {}, .redirect = address, .ticket = ticket};
  };
  if (ranks_.size() > 0 && own_rank_ == 0 && hello.ticket == 0) {
    if (const size_t rank = ranks_.Choose(); rank != 0)
      return to(ranks_.address(rank), kRankIsChosen);
  }
  const size_t chosen = threads_.Choose();
  if (chosen == 0) return std::nullopt;
  return to(threads_.address(chosen), hello.ticket | kThreadIsChosen);
}

bool ActorDirectory::ShouldMove(size_t thread, const Hello& hello) {
  if (!hello.follows_redirects) return false;
  const std::lock_guard lock(mutex_);
  const bool came_by_first_thread = thread == 0 || (hello.ticket & kThreadIsChosen) != 0;
  const bool came_by_first_rank = own_rank_ == 0 || (hello.ticket & kRankIsChosen) != 0;
  return came_by_first_thread &&
         (threads_.IsOverloaded(thread) || (came_by_first_rank && ranks_.IsOverloaded(own_rank_)));
}

}  // namespace rollpack
