#include "learner/algorithm.h"

#include <array>
#include <utility>

#include "learner/ppo.h"
#include "schema/status.h"

namespace rollpack {
namespace {

struct Entry {
  const char* name;
  absl::StatusOr<std::unique_ptr<Algorithm>> (*create)(Algorithm::Setup);
};

constexpr std::array kAlgorithms = {Entry{"ppo", CreatePpo}};

}  // namespace

absl::StatusOr<std::unique_ptr<Algorithm>> CreateAlgorithm(Algorithm::Setup setup) {
  for (const Entry& entry : kAlgorithms) {
    if (setup.config.learner.algorithm != entry.name) continue;
    absl::StatusOr<std::unique_ptr<Algorithm>> algorithm;
    RETURN_IF_ERROR(CatchTorchErrors([&] { algorithm = entry.create(std::move(setup)); }));
    return algorithm;
  }
  return Invalid("learner.algorithm: unknown value ", Quote(setup.config.learner.algorithm));
}

}  // namespace rollpack
