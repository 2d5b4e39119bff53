// Reads TOML configurations and KEY=VALUE overrides, with errors that name the key.
#ifndef ROLLPACK_SCHEMA_SETTINGS_H_
#define ROLLPACK_SCHEMA_SETTINGS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <toml++/toml.h>

#include "rollpack/schema/keys.h"

namespace rollpack {

// `source` names the text in errors.
absl::StatusOr<toml::table> ParseToml(std::string_view text, const std::string& source);
std::string FormatToml(const toml::node& node);

// Applies an override such as "a.b=VALUE". VALUE is parsed as TOML, or failing that as a number, or
// else is taken as a string.
absl::Status ApplyOverride(const std::string& assignment, toml::table& table);

// Each of these functions names `key` in its errors. An integer may be written as 1e6, and a real
// number as 1.
absl::StatusOr<int64_t> ReadInteger(const std::string& key, const toml::node& node, int64_t min,
                                    int64_t max);
absl::StatusOr<double> ReadReal(const std::string& key, const toml::node& node, double min,
                                double max);
absl::StatusOr<bool> ReadBool(const std::string& key, const toml::node& node);
absl::StatusOr<std::string> ReadString(const std::string& key, const toml::node& node);
absl::Status WrongType(const std::string& key, const toml::node& node, const char* expected);
absl::Status UnknownKey(const std::string& key, const std::vector<std::string>& known);

// Sets the variable of each of `keys` that is found under `node`. `path` is the dotted path of
// `node` itself. A key that is not in `keys` is an error.
absl::Status ReadKeys(const std::vector<Key>& keys, const toml::node& node,
                      const std::string& path = "");

// Parses `text`, applies the KEY=VALUE `overrides`, and sets the variables of `keys`. Returns the
// resulting table. `source` names the text in errors.
absl::StatusOr<toml::table> ReadConfig(const std::vector<Key>& keys, const std::string& text,
                                       const std::string& source,
                                       const std::vector<std::string>& overrides);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_SETTINGS_H_
