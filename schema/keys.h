// A configuration's keys, each bound to the variable that it sets.
#ifndef ROLLPACK_SCHEMA_KEYS_H_
#define ROLLPACK_SCHEMA_KEYS_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "schema/settings.h"

namespace rollpack {

struct Key {
  struct Integer {
    int64_t* value;
    int64_t least;
    int64_t most;
  };
  struct Real {
    double* value;
    double least;
    double most;
  };
  struct Flag {
    bool* value;
  };
  struct Text {
    std::string* value;
    std::vector<std::string> choices = {};  // Any text, if empty.
  };
  struct Sizes {
    std::vector<int64_t>* value;
    int64_t most = 1 << 16;
  };
  // Its contents are the caller's to read.
  struct Table {};

  std::string section;
  std::string name;
  std::variant<Integer, Real, Flag, Text, Sizes, Table> kind;

  std::string path() const { return section + "." + name; }
  // As TOML. Empty for a table, and for a number below its range, which stands for "not set".
  std::string Write() const;
};

// Sets the variable of each key that is found under `node`, which lies at `path`. Any other key is
// an error.
absl::Status ReadKeys(const std::vector<Key>& keys, const toml::node& node,
                      const std::string& path = "");

// `source` names the TOML text in errors. `overrides` are KEY=VALUE. Returns all that was read.
absl::StatusOr<toml::table> ReadConfig(const std::vector<Key>& keys, const std::string& text,
                                       const std::string& source,
                                       const std::vector<std::string>& overrides);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_KEYS_H_
