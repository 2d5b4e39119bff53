// Shorthand for making and passing on absl::Status.
#ifndef ROLLPACK_SCHEMA_STATUS_H_
#define ROLLPACK_SCHEMA_STATUS_H_

#include <cerrno>
#include <new>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "rollpack/schema/text.h"

#define RETURN_IF_ERROR(expression)                               \
  do {                                                            \
    if (absl::Status passed_on = (expression); !passed_on.ok()) { \
      return passed_on;                                           \
    }                                                             \
  } while (false)

#define ROLLPACK_JOIN_TOKENS(a, b) a##b
#define ROLLPACK_JOIN(a, b) ROLLPACK_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, ...)                                                           \
  auto ROLLPACK_JOIN(result_, __LINE__) = (__VA_ARGS__);                                        \
  if (!ROLLPACK_JOIN(result_, __LINE__).ok()) return ROLLPACK_JOIN(result_, __LINE__).status(); \
  target = *std::move(ROLLPACK_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace rollpack {

// Makes the error for a mistake by the caller: wrong usage, configuration or data.
template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status FieldError(std::string_view field, const Parts&... parts) {
  return Invalid("field ", Quote(field), ": ", parts...);
}

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

// Returns `status` with "subject: " before its message. An OK status is returned unchanged.
inline absl::Status About(const std::string& subject, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

// Returns what `work` returns, or kResourceExhausted if one of its allocations fails.
template <typename Work>
auto CatchOutOfMemory(const char* what, Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(absl::StrCat("there is not enough memory for ", what));
  }
}

// Makes the error for a failed system call. Pass `error` if anything may have changed errno since
// that call.
inline absl::Status SystemError(const std::string& what, int error = errno) {
  const absl::StatusCode code = error == ENOENT   ? absl::StatusCode::kNotFound
                                : error == EACCES ? absl::StatusCode::kPermissionDenied
                                                  : absl::StatusCode::kUnavailable;
  return {code, absl::StrCat(what, ": ", std::generic_category().message(error))};
}

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_STATUS_H_
