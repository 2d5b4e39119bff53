// Finds a row's reward, end flags, successors and goals, by the names that RL libraries give them.
#ifndef ROLLPACK_REPLAY_FIELD_ROLES_H_
#define ROLLPACK_REPLAY_FIELD_ROLES_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/replay_options.h"

namespace rollpack {

// Fails on a role that does not exist.
absl::Status CheckRoleNames(const Roles& roles);
// Fails, naming the field, if the window would ignore one that looks like an end flag or a
// successor.
absl::Status CheckRolesAreSure(const ReplayOptions& options);
// Whether a field of this name may be the reward.
bool IsRewardName(std::string_view name, const Roles& roles);

// Fields are given as positions in the spec. `spec` and `roles` must outlive this object.
class FieldRoles {
 public:
  // The fields that say how a step ended. Each has one value a row.
  struct EndFlags {
    std::vector<size_t> terminated;
    std::vector<size_t> truncated;
    std::vector<size_t> done;  // Terminated or truncated.

    std::vector<size_t> all() const;
  };
  struct Goals {
    std::vector<size_t> desired;  // The goal of the step, and any copy in its successor.
    size_t next_achieved;
  };

  // Fails if `roles` names a field that the spec lacks.
  static absl::StatusOr<FieldRoles> Create(const Spec& spec, const Roles& roles);

  // The reward, followed by any copy of it. Fails if there is none, if two fields could be the
  // reward, or if it is not float32 or float64. `window` is for errors.
  absl::StatusOr<std::vector<size_t>> Rewards(const std::string& window) const;
  absl::StatusOr<EndFlags> Ends() const;
  absl::StatusOr<Goals> FindGoals() const;
  // Whether a field describes the state after the step: it is a successor, or an end flag.
  bool IsOutcome(size_t field) const;
  // Whether the field has a role by `roles`, or by the role's own name.
  bool IsCertain(size_t field) const;
  absl::Status CheckNoFlagIsMissed() const;
  absl::Status CheckNoSuccessorIsMissed() const;

 private:
  FieldRoles(const Spec& spec, const Roles& roles) : spec_(spec), roles_(roles) {}

  // The field that `roles_` gives a role, or no field. Empty if `roles_` leaves the role open.
  std::optional<std::vector<size_t>> Given(const char* role) const;
  bool IsGiven(size_t field) const;
  absl::StatusOr<std::vector<size_t>> Flags(const char* role) const;
  // Whether Gymnasium's two flags are there, which leaves no need to read any other.
  bool HasBothFlags() const { return spec_.Find("terminated") && spec_.Find("truncated"); }
  // Whether a field has this name, or is nested under it.
  bool Has(std::string_view name) const;
  bool IsSuccessor(size_t field) const;

  const Spec& spec_;
  const Roles& roles_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FIELD_ROLES_H_
