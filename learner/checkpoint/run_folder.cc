#include "learner/checkpoint/run_folder.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAddress = "address";
constexpr const char* kBest = "best.safetensors";
constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kConfig = "config.toml";
constexpr const char* kLog = "logs/learner.log";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr const char* kPolicy = "policy.safetensors";
constexpr const char* kRanks = "ranks";
constexpr const char* kSummary = "summary.json";
constexpr const char* kTrace = "trace.json";

std::string CheckpointName(int64_t batches) {
  return absl::StrFormat("batch-%012d.safetensors", batches);
}

bool IsCheckpoint(const std::string& name) {
  return name.size() == CheckpointName(0).size() && absl::StartsWith(name, "batch-") &&
         absl::EndsWith(name, ".safetensors");
}

// The entries whose names pass `wanted`, in order. A missing folder has none.
template <typename Predicate>
absl::StatusOr<std::vector<fs::path>> List(const fs::path& folder, Predicate wanted) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (wanted(entry.path().filename().string())) entries.push_back(entry.path());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return Invalid("cannot use the folder ", Quote(folder.string()), ": ", error.message());
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {}

absl::StatusOr<RunFolder> RunFolder::Claim(fs::path path, bool resume) {
  RunFolder folder(std::move(path));
  const fs::path& at = folder.path_;
  ASSIGN_OR_RETURN(const auto entries, List(at, [](const std::string&) { return true; }));
  if (entries.empty()) return folder;
  RETURN_IF_ERROR(folder.Lock());
  if (!resume) {
    return Invalid("the run folder ", Quote(at.string()),
                   " already exists; pass --resume to continue it, or choose another --out");
  }
  folder.was_empty_ = false;
  ASSIGN_OR_RETURN(const auto saved, folder.CheckpointsOldestFirst());
  if (!saved.empty() || exists(at / kLog)) return folder;
  for (const char* name : {kAddress, kBest, kConfig, kMetrics, kPolicy, kSummary, kTrace}) {
    if (!exists(at / name)) continue;
    return Invalid(Quote(at.string()), " is not a run folder, and its ", name,
                   " would be overwritten; choose another --out");
  }
  return folder;
}

absl::StatusOr<RunFolder> RunFolder::ClaimForRank(const fs::path& run, int64_t rank) {
  return Claim(run / kRanks / std::to_string(rank), /*resume=*/true);
}

absl::Status RunFolder::Lock() {
  if (lock_ != nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(lock_, LockFolder(path_));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<fs::path>> RunFolder::CheckpointsOldestFirst() const {
  return List(path_ / kCheckpoints, IsCheckpoint);
}

fs::path RunFolder::NewestWeightsIn(const fs::path& path) {
  if (std::error_code error; !fs::is_directory(path, error)) return path;
  const auto saved = RunFolder(path).CheckpointsOldestFirst();
  return saved.ok() && !saved->empty() ? saved->back() : path / kPolicy;
}

absl::StatusOr<std::optional<Checkpoint>> RunFolder::LoadNewestCheckpoint() const {
  ASSIGN_OR_RETURN(const std::vector<fs::path> saved, CheckpointsOldestFirst());
  if (saved.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(saved.back()));
  absl::StatusOr<Checkpoint> checkpoint = DecodeCheckpoint(bytes);
  if (checkpoint.ok()) return *std::move(checkpoint);
  const bool has_fallback = saved.size() > 1 && absl::IsDataLoss(checkpoint.status());
  return absl::Status(checkpoint.status().code(),
                      absl::StrCat("cannot resume from ", Quote(saved.back().string()), ": ",
                                   checkpoint.status().message(),
                                   has_fallback ? "; move it away to use the one before" : ""));
}

absl::Status RunFolder::Begin(const Config& config, const std::string& address) {
  for (const char* name : {kCheckpoints, "logs"}) {
    if (std::error_code error; !fs::create_directories(path_ / name, error) && error) {
      return Invalid("cannot make the run folder ", Quote(path_.string()), ": ", error.message());
    }
  }
  RETURN_IF_ERROR(Lock());
  std::error_code ignored;
  for (const fs::path& folder : {path_, path_ / kCheckpoints}) RemovePartials(folder);
  fs::remove(path_ / kSummary, ignored);  // The old summary does not describe the resumed run.
  ASSIGN_OR_RETURN(log_, OpenLines(path_ / kLog));
  ASSIGN_OR_RETURN(metrics_, OpenLines(path_ / kMetrics));
  RETURN_IF_ERROR(ReplaceFile(path_ / kConfig, FormatConfig(config)));
  return ReplaceFile(path_ / kAddress, address + "\n");
}

absl::StatusOr<fs::path> RunFolder::KeepConfig(const Checkpoint& resumed) const {
  fs::path path = path_ / absl::StrCat("config-until-", resumed.progress.ledger.trained, ".toml");
  // An earlier resume from the same step has kept the settings that the run was trained with.
  if (!exists(path)) RETURN_IF_ERROR(ReplaceFile(path, FormatConfig(resumed.config)));
  return path;
}

bool RunFolder::Abandon() const {
  if (!was_empty_) return false;
  std::error_code ignored;
  for (const char* name : {kAddress, kCheckpoints, kConfig, kMetrics, kTrace})
    fs::remove(path_ / name, ignored);
  for (const char* name : {"logs", kRanks}) fs::remove_all(path_ / name, ignored);
  return true;
}

absl::Status RunFolder::SaveCheckpoint(const Checkpoint& checkpoint) const {
  RETURN_IF_ERROR(ReplaceFile(path_ / kCheckpoints / CheckpointName(checkpoint.progress.batches),
                              EncodeCheckpoint(checkpoint)));
  RETURN_IF_ERROR(ReplaceFile(path_ / kPolicy, EncodePolicy(checkpoint)));
  ASSIGN_OR_RETURN(const std::vector<fs::path> saved, CheckpointsOldestFirst());
  std::error_code ignored;
  for (int64_t i = 0; i < std::ssize(saved) - checkpoint.config.run.keep_checkpoints; ++i) {
    fs::remove(saved[i], ignored);
  }
  return absl::OkStatus();
}

fs::path RunFolder::best_path() const { return path_ / kBest; }
fs::path RunFolder::buffer_path() const { return path_ / kCheckpoints / "buffer.rpb"; }
fs::path RunFolder::trace_path() const { return path_ / kTrace; }

absl::Status RunFolder::AppendMetrics(const std::string& line) const {
  if (std::fprintf(metrics_.get(), "%s\n", line.c_str()) >= 0 && std::fflush(metrics_.get()) == 0) {
    return absl::OkStatus();
  }
  const int error = errno;
  return SystemError("cannot write " + Quote((path_ / kMetrics).string()), error);
}

absl::Status RunFolder::WriteSummary(const std::string& text) const {
  return ReplaceFile(path_ / kSummary, text + "\n");
}

void RunFolder::Log(const std::string& line) const {
  const std::string now =
      absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  std::fprintf(log_.get(), "%s %s\n", now.c_str(), Printable(line).c_str());
  std::fflush(log_.get());
}

}  // namespace rollpack
