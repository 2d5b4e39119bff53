// The files of one run (docs/runs.md).
#ifndef ROLLPACK_LEARNER_CHECKPOINT_RUN_FOLDER_H_
#define ROLLPACK_LEARNER_CHECKPOINT_RUN_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/checkpoint/checkpoint.h"
#include "rollpack/schema/files.h"

namespace rollpack {

// Holds a lock on the folder, so two learners never share one. After Begin, different methods may
// be called concurrently, but each method by only one thread at a time.
class RunFolder {
 public:
  // Writes nothing. Fails if the folder is in use, or if it has contents and `resume` is false.
  static absl::StatusOr<RunFolder> Claim(std::filesystem::path path, bool resume);

  // The folder, inside a run's, in which a rank other than 0 keeps its log, metrics and buffer.
  static absl::StatusOr<RunFolder> ClaimForRank(const std::filesystem::path& run, int64_t rank);

  // The file with the most that another run has saved: its newest checkpoint, or else its policy.
  // `path` is that run's folder, or a file, which is then the result.
  static std::filesystem::path NewestWeightsIn(const std::filesystem::path& path);

  absl::StatusOr<std::optional<Checkpoint>> LoadNewestCheckpoint() const;
  // The first write: makes the folder, config.toml and address.
  absl::Status Begin(const Config& config, const std::string& address);
  // Writes the configuration that a run had until it was resumed, and returns the file's path.
  absl::StatusOr<std::filesystem::path> KeepConfig(const Checkpoint& resumed) const;
  // Removes the files of a run that never trained, provided that the folder was empty when it was
  // claimed. Returns whether the files were removed.
  bool Abandon() const;

  // Writes the checkpoint, replaces policy.safetensors, and then deletes all but the newest
  // run.keep_checkpoints checkpoints.
  absl::Status SaveCheckpoint(const Checkpoint& checkpoint) const;
  // Where a replay buffer is kept beside the checkpoints, and where the best policy and a trace go.
  std::filesystem::path best_path() const;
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

#endif  // ROLLPACK_LEARNER_CHECKPOINT_RUN_FOLDER_H_
