// TOML settings as people type them: KEY=VALUE overrides, and values checked by name.
#ifndef ROLLPACK_SCHEMA_SETTINGS_H_
#define ROLLPACK_SCHEMA_SETTINGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <toml++/toml.h>

namespace rollpack {

// `source` names the text in errors.
absl::StatusOr<toml::table> ParseToml(std::string_view text, const std::string& source);
std::string FormatToml(const toml::node& node);

// Applies "a.b=VALUE". VALUE is TOML, or else a number or a bare string.
absl::Status ApplyOverride(const std::string& assignment, toml::table& table);

// Each names `key` in its errors. A count may be written 1e6, and a real number 1.
absl::StatusOr<int64_t> ReadInteger(const std::string& key, const toml::node& node, int64_t least,
                                    int64_t most);
absl::StatusOr<double> ReadReal(const std::string& key, const toml::node& node, double least,
                                double most);
absl::StatusOr<bool> ReadBool(const std::string& key, const toml::node& node);
absl::StatusOr<std::string> ReadString(const std::string& key, const toml::node& node);
absl::Status WrongType(const std::string& key, const toml::node& node, const char* expected);
absl::Status UnknownKey(const std::string& key, const std::vector<std::string>& known);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_SETTINGS_H_
