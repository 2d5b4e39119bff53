// Scores the policy that a run has saved.
#ifndef ROLLPACK_LEARNER_EVALUATE_SAVED_H_
#define ROLLPACK_LEARNER_EVALUATE_SAVED_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/reports.h"

namespace rollpack {

struct EvaluateOptions {
  std::filesystem::path policy;
  std::vector<std::string> overrides;  // Of its configuration, as KEY=VALUE.
  std::string address;
  // As in RunOptions.
  std::function<absl::Status()> interruption;
  std::function<void(const std::string& address, const std::string& device)> on_listening;
};

// Serves the policy to one actor's evaluation. Writes nothing, so the run may be live.
absl::StatusOr<Evaluation> EvaluateSaved(const EvaluateOptions& options);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_EVALUATE_SAVED_H_
