#include "service/recording/recording_queue.h"

#include <utility>

#include "rollpack/replay/polling.h"
#include "rollpack/schema/status.h"

namespace rollpack {

void RecordingQueue::Start(const EnvSpec& spec, ReplayBuffer& buffer, InferenceThread& inference) {
  spec_ = &spec;
  buffer_ = &buffer;
  inference_ = &inference;
}

void RecordingQueue::Push(const CompletedSteps& steps, std::shared_ptr<InferenceJob> job) {
  ledger_.received += steps.count;
  UnrecordedAct act = {&steps, std::move(job)};
  lockstep_ ? next_round_.push_back(std::move(act)) : Admit(std::move(act));
}

void RecordingQueue::Admit(UnrecordedAct act) {
  if (act.steps->count == 0) {
    unanswered_.push_back(std::move(act.job));
  } else {
    unrecorded_.push_back(std::move(act));
  }
}

absl::Status RecordingQueue::Advance() {
  if (buffer_ == nullptr || paused_) return absl::OkStatus();
  CloseEndedStreams();
  if (lockstep_) {
    for (UnrecordedAct& act : lockstep_->TakeRound(next_round_)) Admit(std::move(act));
  }
  for (; !unrecorded_.empty(); unrecorded_.pop_front()) {
    auto& [steps, job] = unrecorded_.front();
    const absl::Status added = Record(*steps, *job);
    if (absl::IsOutOfRange(added)) StopRecording();
    if (absl::IsDeadlineExceeded(added) || stopped_) break;
    RETURN_IF_ERROR(added);
    ledger_.stored += steps->count;
    unanswered_.push_back(std::move(job));
  }

  if (!unanswered_.empty() && buffer_->stats().windows_completed < window_budget_) {
    inference_->Submit(unanswered_);
    unanswered_.clear();
  }
  return absl::OkStatus();
}

absl::Status RecordingQueue::Record(const CompletedSteps& steps, const InferenceJob& job) {
  if (!recorder_) {
    ASSIGN_OR_RETURN(recorder_, Recorder::Create(*spec_, *job.answer.extra_fields, *buffer_));
  }
  return buffer_->Add(recorder_->ToRows(steps, job.answer, job.request.observations), kPoll);
}

void RecordingQueue::Cancel(const InferenceJob& job, const char* reason) {
  const auto discards = [&](const UnrecordedAct& held) {
    if (held.job.get() == &job) ledger_.discarded[reason] += held.steps->count;
    return held.job.get() == &job;
  };
  std::erase_if(next_round_, discards);
  std::erase_if(unrecorded_, discards);
  std::erase_if(unanswered_, [&](const auto& held) { return held.get() == &job; });
}

void RecordingQueue::CloseStreams(std::span<const int64_t> streams) {
  if (buffer_ == nullptr || stopped_) return;
  streams_to_close_.insert(streams_to_close_.end(), streams.begin(), streams.end());
}

void RecordingQueue::CloseEndedStreams() {
  for (const int64_t stream : streams_to_close_) buffer_->CloseHostStream(stream);
  streams_to_close_.clear();
}

void RecordingQueue::StopRecording() {
  stopped_ = true;
  if (const int64_t held = ledger().held; held > 0) ledger_.discarded["stopped"] += held;
  next_round_.clear();
  unrecorded_.clear();
  unanswered_.clear();
  streams_to_close_.clear();
}

int64_t RecordingQueue::unanswered_rows() const {
  int64_t rows = 0;
  for (const std::shared_ptr<InferenceJob>& job : unanswered_) rows += job->request.rows();
  return rows;
}

ServerLedger RecordingQueue::ledger() const {
  ServerLedger ledger = ledger_;
  for (const UnrecordedAct& held : next_round_) ledger.held += held.steps->count;
  for (const UnrecordedAct& held : unrecorded_) ledger.held += held.steps->count;
  return ledger;
}

}  // namespace rollpack
