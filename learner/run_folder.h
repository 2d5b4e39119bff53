// The files of one run (docs/runs.md).
#ifndef ROLLPACK_LEARNER_RUN_FOLDER_H_
#define ROLLPACK_LEARNER_RUN_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/checkpoint.h"
#include "schema/files.h"

namespace rollpack {

// Holds a lock on the folder, so two learners never share one. After Begin, any thread may call
// any method, one thread at a time for each.
class RunFolder {
 public:
  // Writes nothing. Fails if the folder is in use, or if it has contents and `resume` is false.
  static absl::StatusOr<RunFolder> Claim(std::filesystem::path path, bool resume);

  absl::StatusOr<std::optional<Checkpoint>> LoadNewestCheckpoint() const;
  // The first write: makes the folder, config.toml and address.
  absl::Status Begin(const Config& config, const std::string& address);
  // Undoes Begin for a run that never trained, if the folder was empty. Returns whether it was.
  bool Abandon() const;

  // Also replaces policy.safetensors, and then deletes all but the newest checkpoints.
  absl::Status SaveCheckpoint(const Checkpoint& checkpoint) const;
  // Where a replay buffer is kept beside the checkpoints, and where a trace goes.
  std::filesystem::path buffer_path() const;
  std::filesystem::path trace_path() const;
  absl::Status AppendMetrics(const std::string& line) const;
  absl::Status WriteSummary(const std::string& text) const;
  void Log(const std::string& line) const;

 private:
  explicit RunFolder(std::filesystem::path path);
  absl::Status Lock();
  absl::StatusOr<std::vector<std::filesystem::path>> CheckpointsOldestFirst() const;

  std::filesystem::path path_;
  bool was_empty_ = true;
  File lock_;
  File metrics_;
  File log_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_FOLDER_H_
