// A configuration's keys, each bound to the variable that it sets.
#ifndef ROLLPACK_SCHEMA_KEYS_H_
#define ROLLPACK_SCHEMA_KEYS_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace rollpack {

struct Key {
  struct Integer {
    int64_t* value;
    int64_t min;
    int64_t max;
  };
  struct Real {
    double* value;
    double min;
    double max;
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
    int64_t max = 1 << 16;
  };
  // A TOML table or list. ReadKeys sets no variable for these, and the caller reads their contents.
  struct Table {};
  struct List {};

  std::string section;
  std::string name;
  std::variant<Integer, Real, Flag, Text, Sizes, Table, List> kind;
  // Whether a resumed run must keep the value that it was saved with.
  bool fixed_on_resume = false;

  std::string path() const { return section + "." + name; }
  // Returns the variable's value as TOML. The result is empty for a table or a list, and for a
  // number below its range, which stands for "not set".
  std::string Write() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_KEYS_H_
