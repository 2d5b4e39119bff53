// rollpack-bench-games NAME SECONDS prints how many decisions a second one core makes in a built-in
// game, with uniformly random legal actions. Every decision's observation is written, as for an
// actor. `rollpack bench games` starts this program.

#include <chrono>
#include <cstdio>

#include "actors/envs/registry.h"
#include "actors/loop/native_group.h"
#include "rollpack/replay/random.h"
#include "rollpack/schema/exit_status.h"

namespace rollpack {
namespace {

absl::Status TimeGame(const std::vector<std::string>& arguments) {
  if (arguments.size() != 2) return Invalid("start this program with `rollpack bench games`");
  constexpr int64_t kEnvs = 128;
  ASSIGN_OR_RETURN(const EnvironmentFactory factory, FindEnvironment({arguments[0], ""}));
  const EnvSource source = NativeSource(factory);
  ASSIGN_OR_RETURN(const std::unique_ptr<EnvGroup> group, source.make(kEnvs, 0));
  const Spec& row = source.spec.observation;
  const int64_t mask_offset = row.offset(row.Find(fields::kActionMask).value());
  std::vector<int64_t> actions(kEnvs);
  Random random;
  int64_t decisions = 0;
  std::chrono::duration<double> took(0);
  const std::chrono::duration<double> limit(std::stod(arguments[1]));
  for (const auto start = std::chrono::steady_clock::now(); took < limit; decisions += kEnvs) {
    const uint8_t* mask = group->act().observations.data() + mask_offset;
    for (int64_t& action : actions) {
      do {
        action = random.Below(source.spec.actions);
      } while (mask[action] == 0);
      mask += row.row_bytes();
    }
    RETURN_IF_ERROR(group->Step({.actions = actions}, source.spec));
    took = std::chrono::steady_clock::now() - start;
  }
  std::printf("%f\n", static_cast<double>(decisions) / took.count());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::TimeGame); }
