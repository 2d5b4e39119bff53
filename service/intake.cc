#include "service/intake.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "schema/status.h"

namespace rollpack {

void Intake::Start(const EnvSpec& spec, ReplayBuffer& buffer, Inference& inference) {
  spec_ = &spec;
  buffer_ = &buffer;
  inference_ = &inference;
}

void Intake::Receive(const std::shared_ptr<Group>& group, const Act& act, const EnvSpec& spec) {
  if (stopped_) return;
  group->previous_observations.swap(group->observations);
  group->observations.assign(act.observations.begin(), act.observations.end());
  group->final_observations.assign(act.final_observations.begin(), act.final_observations.end());
  group->rewards.assign(act.rewards.begin(), act.rewards.end());
  group->terminated.assign(act.terminated.begin(), act.terminated.end());
  group->truncated.assign(act.truncated.begin(), act.truncated.end());
  group->idle.assign(act.idle.begin(), act.idle.end());
  group->steps = std::ssize(act.rewards) - std::ranges::count(act.idle, 1);
  group->episodes.Follow(spec.observation, act, [&](int64_t /*env*/, const Episode& episode) {
    constexpr size_t kMostKept = 1 << 16;
    episodes_.push_back(episode);
    if (episodes_.size() > kMostKept) episodes_.pop_front();
  });
  if (group->steps == 0) {
    unanswered_.push_back(group);
    return;
  }
  ledger_.received += group->steps;
  unrecorded_.push_back(group);
}

absl::Status Intake::Record(const Group& group) {
  if (!recorder_) {
    ASSIGN_OR_RETURN(recorder_, Recorder::Create(*spec_, *group.extra_fields, *buffer_));
  }
  return buffer_->Add(recorder_->Steps(group), std::chrono::seconds(0));
}

absl::Status Intake::Advance() {
  if (buffer_ == nullptr || paused_) return absl::OkStatus();
  for (const int64_t stream : closed_streams_) buffer_->CloseStream(stream);
  closed_streams_.clear();
  while (!unrecorded_.empty()) {
    const absl::Status added = Record(*unrecorded_.front());
    if (absl::IsOutOfRange(added)) StopRecording();
    if (absl::IsDeadlineExceeded(added) || stopped_) break;
    RETURN_IF_ERROR(added);
    ledger_.stored += unrecorded_.front()->steps;
    unanswered_.push_back(std::move(unrecorded_.front()));
    unrecorded_.pop_front();
  }
  if (unanswered_.empty()) return absl::OkStatus();
  if (buffer_->stats().windows_completed < window_budget_) {
    for (std::shared_ptr<Group>& group : unanswered_) inference_->Submit(std::move(group));
    unanswered_.clear();
  }
  return absl::OkStatus();
}

void Intake::Close(Group& group, const char* reason) {
  group.closed = true;
  const auto is_closed = [](const std::shared_ptr<Group>& held) { return held->closed; };
  if (std::erase_if(unrecorded_, is_closed) > 0) ledger_.discarded[reason] += group.steps;
  std::erase_if(unanswered_, is_closed);
}

void Intake::CloseStreams(const Group& group) {
  if (buffer_ == nullptr || stopped_) return;
  closed_streams_.insert(closed_streams_.end(), group.buffer_streams.begin(),
                         group.buffer_streams.end());
}

void Intake::StopRecording() {
  stopped_ = true;
  for (const std::shared_ptr<Group>& group : unrecorded_)
    ledger_.discarded["stopped"] += group->steps;
  unrecorded_.clear();
  unanswered_.clear();
  closed_streams_.clear();
}

std::vector<Episode> Intake::TakeEpisodes() {
  std::vector<Episode> taken(episodes_.begin(), episodes_.end());
  episodes_.clear();
  return taken;
}

int64_t Intake::unanswered_rows() const {
  int64_t rows = 0;
  for (const std::shared_ptr<Group>& group : unanswered_) rows += group->envs();
  return rows;
}

ServerLedger Intake::ledger() const {
  ServerLedger ledger = ledger_;
  for (const std::shared_ptr<Group>& group : unrecorded_) ledger.held += group->steps;
  return ledger;
}

}  // namespace rollpack
