// Stores the steps of each Act in the buffer, and then passes the Act on to the policy.
#ifndef ROLLPACK_SERVICE_RECORDING_RECORDING_QUEUE_H_
#define ROLLPACK_SERVICE_RECORDING_RECORDING_QUEUE_H_

#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/service/server_options.h"
#include "service/inference/inference_thread.h"
#include "service/recording/lockstep.h"
#include "service/recording/recorder.h"

namespace rollpack {

// No method blocks. An Act that cannot proceed is held in the queue. That also pauses its actor,
// because a group may send its next Act only after the answer. The queue keeps the server's ledger.
// Single-threaded.
class RecordingQueue {
 public:
  // Until this is called, every Act is held. The references must outlive every later call.
  void Start(const EnvSpec& spec, ReplayBuffer& buffer, InferenceThread& inference);

  // `job` holds the answer that led to `steps`, and the next request. Both must stay unchanged
  // until the job has been answered or cancelled.
  void Push(const CompletedSteps& steps, std::shared_ptr<InferenceJob> job);
  // Records held Acts and submits them for inference, as far as the buffer's room and the window
  // budget allow. Fails if the buffer fails. A closed buffer stops the recording.
  absl::Status Advance();

  // Drops the job if it is held, and counts its unrecorded steps as discarded for `reason`.
  void Cancel(const InferenceJob& job, const char* reason);
  // Frees the room that the unfinished windows of these streams take in the buffer.
  void CloseStreams(std::span<const int64_t> streams);
  // Carries out those closes, as Advance does first.
  void CloseEndedStreams();

  // Acts are answered only while the buffer has completed fewer windows than this.
  void set_window_budget(int64_t windows) { window_budget_ = windows; }
  // While the queue is paused, it holds every Act and does not touch the buffer.
  void set_paused(bool paused) { paused_ = paused; }
  // From now on, Acts proceed only in the rounds that AllowRound allows.
  void UseLockstep(int64_t groups) { lockstep_.emplace(groups); }
  void AllowRound() { lockstep_.value().AllowRound(); }
  // Whether the round that was allowed has yet to be submitted for inference.
  bool holds_round() const {
    return lockstep_.value().awaits_round() || !unrecorded_.empty() || !unanswered_.empty();
  }
  // Discards the steps that are held. Later Acts are neither counted nor answered.
  void StopRecording();
  bool stopped() const { return stopped_; }

  bool waits_for_room() const { return !unrecorded_.empty() && !paused_; }
  int64_t unanswered_rows() const;
  ServerLedger ledger() const;

 private:
  void Admit(UnrecordedAct act);
  absl::Status Record(const CompletedSteps& steps, const InferenceJob& job);

  const EnvSpec* spec_ = nullptr;
  ReplayBuffer* buffer_ = nullptr;
  InferenceThread* inference_ = nullptr;
  // Created at the first step, when the policy's extra fields are known.
  std::optional<Recorder> recorder_;
  std::optional<Lockstep> lockstep_;
  std::vector<UnrecordedAct> next_round_;
  std::deque<UnrecordedAct> unrecorded_;
  std::vector<std::shared_ptr<InferenceJob>> unanswered_;
  std::vector<int64_t> streams_to_close_;  // Streams that the next Advance closes in the buffer.
  bool paused_ = false;
  bool stopped_ = false;
  int64_t window_budget_ = std::numeric_limits<int64_t>::max();
  ServerLedger ledger_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDING_RECORDING_QUEUE_H_
