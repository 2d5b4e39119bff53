// The numbers that environments report at the end of an episode.
#ifndef ROLLPACK_SCHEMA_INFO_H_
#define ROLLPACK_SCHEMA_INFO_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/schema/messages.h"
#include "rollpack/schema/status.h"

namespace rollpack {

// Splits a message's `info_names`, and makes each name safe to print.
inline absl::StatusOr<std::vector<std::string>> SplitInfoNames(std::string_view lines) {
  std::vector<std::string> names;
  for (size_t at = 0; at < lines.size();) {
    const size_t end = std::min(lines.find('\n', at), lines.size());
    if (std::ssize(names) == kMaxInfoNames || end - at > Spec::kMaxNameBytes) {
      return Invalid("info may have ", kMaxInfoNames, " names, of ", Spec::kMaxNameBytes,
                     " bytes each");
    }
    names.push_back(Printable(std::string(lines.substr(at, end - at))));
    at = end + 1;
  }
  return names;
}

// Averages numbers by name. It keeps the first kMaxInfoNames names that it sees.
class InfoMeans {
 public:
  void Add(const std::string& name, double value) {
    if (std::ssize(sums_) == kMaxInfoNames && !sums_.contains(name)) return;
    auto& [total, count] = sums_[name];
    total += value;
    ++count;
  }
  void Add(const std::map<std::string, double>& numbers) {
    for (const auto& [name, value] : numbers) Add(name, value);
  }

  std::map<std::string, double> means() const {
    std::map<std::string, double> all;
    for (const auto& [name, sum] : sums_) all[name] = sum.total / sum.count;
    return all;
  }

 private:
  struct Sum {
    double total = 0;
    double count = 0;
  };
  std::map<std::string, Sum> sums_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_INFO_H_
