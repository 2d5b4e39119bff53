// The way of an Act inside the server: into the buffer, then on to the policy.
#ifndef ROLLPACK_SERVICE_INTAKE_H_
#define ROLLPACK_SERVICE_INTAKE_H_

#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/replay_buffer.h"
#include "schema/messages.h"
#include "service/inference.h"
#include "service/recorder.h"
#include "service/server_options.h"

namespace rollpack {

// Never waits: an Act that cannot go on is held, and its actor with it, since the group's credit
// returns only with the answer. Keeps the ledger. Single-threaded.
class Intake {
 public:
  // Until this is called, every Act is held. The references must outlive every later call.
  void Start(const EnvSpec& spec, ReplayBuffer& buffer, Inference& inference);

  // `act` has been checked against the group and `spec`.
  void Receive(const std::shared_ptr<Group>& group, const Act& act, const EnvSpec& spec);
  // Moves held Acts on as far as they can go. Fails if the buffer does. A closed one stops
  // recording.
  absl::Status Advance();
  // Answers the group no more, and discards its held steps for `reason`.
  void Close(Group& group, const char* reason);
  // Frees the room that the group's unfinished windows take in the buffer.
  void CloseStreams(const Group& group);

  // Acts are answered only while the buffer has completed fewer windows than this.
  void set_window_budget(int64_t windows) { window_budget_ = windows; }
  // While it is paused, Acts are held and the buffer is left alone.
  void set_paused(bool paused) { paused_ = paused; }
  // Discards the steps that are held. Later Acts are neither counted nor answered.
  void StopRecording();

  bool waits_for_room() const { return !unrecorded_.empty() && !paused_; }
  // The episodes that ended since the last call; the latest 65,536 at most.
  std::vector<Episode> TakeEpisodes();
  int64_t unanswered_rows() const;
  ServerLedger ledger() const;

 private:
  absl::Status Record(const Group& group);

  const EnvSpec* spec_ = nullptr;
  ReplayBuffer* buffer_ = nullptr;
  Inference* inference_ = nullptr;
  std::optional<Recorder>
      recorder_;  // Made with the first step, when the policy's fields are known.
  std::deque<std::shared_ptr<Group>> unrecorded_;
  std::deque<std::shared_ptr<Group>> unanswered_;
  std::vector<int64_t> closed_streams_;  // That the buffer has not been told of.
  bool paused_ = false;
  bool stopped_ = false;
  int64_t window_budget_ = std::numeric_limits<int64_t>::max();
  std::deque<Episode> episodes_;
  ServerLedger ledger_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INTAKE_H_
