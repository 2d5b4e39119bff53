#include "service/intake.h"

#include <chrono>
#include <utility>

#include "schema/status.h"

namespace rollpack {

void Intake::Start(Recorder recorder, ReplayBuffer& buffer, Inference& inference) {
  recorder_ = std::move(recorder);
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
  episodes_.Observe(spec.observation, *group);
  if (group->steps() == 0) {
    unanswered_.push_back(group);
    return;
  }
  ledger_.received += group->steps();
  unrecorded_.push_back(group);
}

absl::Status Intake::Advance() {
  if (!recorder_ || paused_) return absl::OkStatus();
  for (const int64_t stream : closed_streams_) buffer_->CloseStream(stream);
  closed_streams_.clear();
  while (!unrecorded_.empty()) {
    const Rows steps = recorder_->Steps(*unrecorded_.front());
    const absl::Status added = buffer_->Add(steps, std::chrono::seconds(0));
    if (absl::IsDeadlineExceeded(added)) break;
    RETURN_IF_ERROR(added);
    ledger_.stored += steps.count;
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
  if (std::erase_if(unrecorded_, is_closed) > 0) ledger_.discarded[reason] += group.steps();
  std::erase_if(unanswered_, is_closed);
}

void Intake::CloseStreams(const Group& group) {
  if (buffer_ == nullptr || stopped_) return;
  closed_streams_.insert(closed_streams_.end(), group.streams.begin(), group.streams.end());
}

void Intake::StopRecording() {
  stopped_ = true;
  for (const std::shared_ptr<Group>& group : unrecorded_)
    ledger_.discarded["stopped"] += group->steps();
  unrecorded_.clear();
  unanswered_.clear();
  closed_streams_.clear();
}

ServerLedger Intake::ledger() const {
  ServerLedger ledger = ledger_;
  for (const std::shared_ptr<Group>& group : unrecorded_) ledger.held += group->steps();
  return ledger;
}

}  // namespace rollpack
