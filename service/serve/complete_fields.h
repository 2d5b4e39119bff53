// Completes a buffer's spec from the first rows that arrive.
#ifndef ROLLPACK_SERVICE_SERVE_COMPLETE_FIELDS_H_
#define ROLLPACK_SERVICE_SERVE_COMPLETE_FIELDS_H_

#include <utility>
#include <vector>

#include "rollpack/replay_buffer.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Sets the buffer's fields to `offered`, unless the buffer has all its fields already. A field that
// the buffer was configured with keeps its storage settings (such as `stack`), and passes them on
// to its `next_` field. If `first` is given, the call fails unless the buffer would accept those
// rows.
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
    row[*next] = given;
    row[*next].name = "next_" + given.name;
  }
  ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(row)));
  const absl::Status set = buffer.SetFields(std::move(spec), first);
  return absl::IsAlreadyExists(set) ? absl::OkStatus() : set;
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVE_COMPLETE_FIELDS_H_
