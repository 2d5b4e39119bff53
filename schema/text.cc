#include "rollpack/schema/text.h"

#include <algorithm>
#include <numeric>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace rollpack {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t substituted = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    auto code = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F, which take two bytes in UTF-8, are control characters too.
    const bool is_c1 = code == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (is_c1) code = text[++i];
    if (code < 0x20 || code == 0x7f || is_c1) {
      absl::StrAppend(&result, "\\x", absl::Hex(code, absl::kZeroPad2));
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 300;
  return absl::StrCat("\"", Printable(text.substr(0, kLongest)),
                      text.size() > kLongest ? "..." : "", "\"");
}

std::string Suggest(std::string_view typed, const std::vector<std::string>& known) {
  const std::string* best = nullptr;
  size_t best_distance = 2 + typed.size() / 8;
  for (const std::string& name : known) {
    const size_t distance = EditDistance(typed, name);
    if (distance <= best_distance) {
      best = &name;
      best_distance = distance == 0 ? 0 : distance - 1;
    }
  }
  if (best != nullptr) return absl::StrCat("did you mean ", *best, "?");
  return absl::StrCat("known: ", absl::StrJoin(known, ", "));
}

}  // namespace rollpack
