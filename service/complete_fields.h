// Lets the first rows that come decide the fields that a buffer was not given.
#ifndef ROLLPACK_SERVICE_COMPLETE_FIELDS_H_
#define ROLLPACK_SERVICE_COMPLETE_FIELDS_H_

#include <utility>
#include <vector>

#include "rollpack/replay_buffer.h"
#include "schema/status.h"

namespace rollpack {

// Does nothing if the buffer has all its fields. Those that it was given decide how they and their
// successors are kept. `first`, if given, are rows of `offered` that the buffer must accept.
inline absl::Status CompleteFields(ReplayBuffer& buffer, const Spec& offered,
                                   const Rows* first = nullptr) {
  const ReplayOptions options = buffer.options();
  if (!options.fields_follow) return absl::OkStatus();
  std::vector<Field> row = offered.fields();
  for (const Field& given : options.spec.fields()) {
    const std::optional<size_t> own = offered.Find(given.name);
    if (!own) return FieldError(given.name, "is missing");
    if (row[*own].TypeString() != given.TypeString()) {
      return FieldError(given.name, "got ", row[*own].TypeString(), ", expected ",
                        given.TypeString());
    }
    row[*own] = given;
    const std::optional<size_t> next = offered.Find("next_" + given.name);
    if (!next || options.spec.Find(row[*next].name) ||
        row[*next].TypeString() != given.TypeString())
      continue;
    row[*next].bits = given.bits;
    row[*next].stack = given.stack;
  }
  ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(row)));
  const absl::Status set = buffer.SetFields(std::move(spec), first);
  return absl::IsAlreadyExists(set) ? absl::OkStatus() : set;
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_COMPLETE_FIELDS_H_
