#include "rollpack/schema/settings.h"

#include <cmath>
#include <sstream>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

std::string Describe(const toml::node& node) {
  if (node.is_table()) return "a table";
  if (const auto* text = node.as_string()) return "the text " + Quote(text->get());
  if (const auto* real = node.as_floating_point()) return absl::StrCat(real->get());
  return Printable(FormatToml(node));
}

template <typename Number>
absl::Status OutOfRange(const std::string& key, const toml::node& node, Number min, Number max) {
  return Invalid(key, ": got ", Describe(node), ", expected a value from ", min, " to ", max);
}

// Rewrites Python's booleans, tuples and dicts as TOML's. Text in quotes is left alone.
std::string PythonAsToml(const std::string& text) {
  std::string toml;
  for (size_t at = 0, end = 1; at < text.size(); at = end, end = at + 1) {
    const char first = text[at];
    const bool is_quoted = first == '"' || first == '\'';
    if (is_quoted) end = std::min(text.find(first, end), text.size() - 1) + 1;
    while (absl::ascii_isalpha(first) && absl::ascii_isalpha(text[end])) ++end;
    const std::string word = absl::AsciiStrToLower(text.substr(at, end - at));
    // A key that is not in quotes may be a number, which TOML would turn into text.
    const bool follows_quote = toml.find_last_not_of(' ') == toml.find_last_of("\"'");
    const bool is_tuple = absl::StrContains(text, ",") || text == "()";
    toml += word == "true" || word == "false" ? word
            : first == '(' && is_tuple        ? "["
            : first == ')' && is_tuple        ? "]"
            : first == ':' && follows_quote   ? "="
                                              : text.substr(at, end - at);
  }
  return toml;
}

// Fails if the user cannot have meant `text` as a string.
absl::Status CheckIsPlainText(const std::string& text) {
  constexpr const char* kQuoteIt = "; to pass it as text, put it in quotes that the shell keeps";
  if (text == "None" || text == "null")
    return Invalid("a configuration has no ", text, ", so leave the key out", kQuoteIt);
  const std::string ends = text.empty() ? "" : std::string{text.front(), text.back()};
  if (ends != "[]" && ends != "()" && ends != "{}") return absl::OkStatus();
  return Invalid("cannot read ", Quote(text), " as a list or a table, whose values are numbers, ",
                 "booleans and quoted text", kQuoteIt);
}

}  // namespace

absl::StatusOr<toml::table> ParseToml(std::string_view text, const std::string& source) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return Invalid(source, ", line ", error.source().begin.line, ": ",
                   Printable(error.description()));
  }
}

std::string FormatToml(const toml::node& node) {
  std::ostringstream out;
  out << toml::toml_formatter(node, toml::format_flags::allow_unicode_strings);
  return out.str();
}

absl::Status ApplyOverride(const std::string& assignment, toml::table& table) {
  const size_t equals = assignment.find('=');
  const std::string key(absl::StripAsciiWhitespace(assignment.substr(0, equals)));
  const std::vector<std::string> path = absl::StrSplit(key, '.');
  if (equals == std::string::npos || std::ranges::count(path, "") > 0) {
    return Invalid(Quote(assignment), ": expected KEY=VALUE, such as run.steps=1e6");
  }
  toml::table* parent = &table;
  for (size_t i = 0; i + 1 < path.size(); ++i) {
    parent = parent->emplace<toml::table>(path[i]).first->second.as_table();
    if (parent == nullptr) {
      return Invalid(Printable(key), ": ", Printable(path[i]), " is a value and has no keys");
    }
  }
  const std::string text(absl::StripAsciiWhitespace(assignment.substr(equals + 1)));
  for (const std::string& value : {text, PythonAsToml(text)}) {
    absl::StatusOr<toml::table> parsed = ParseToml("value = " + value, key);
    if (!parsed.ok() || parsed->size() != 1) continue;
    parent->insert_or_assign(path.back(), std::move(*parsed->get("value")));
    return absl::OkStatus();
  }
  if (double number = 0; absl::SimpleAtod(text, &number)) {
    parent->insert_or_assign(path.back(), number);  // Such as .001, which TOML forbids.
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(About(Printable(key), CheckIsPlainText(text)));
  parent->insert_or_assign(path.back(), text);
  return absl::OkStatus();
}

absl::Status WrongType(const std::string& key, const toml::node& node, const char* expected) {
  return Invalid(key, ": got ", Describe(node), ", expected ", expected);
}

absl::Status UnknownKey(const std::string& key, const std::vector<std::string>& known) {
  return Invalid(Printable(key), ": unknown key; ", Suggest(key, known));
}

absl::StatusOr<int64_t> ReadInteger(const std::string& key, const toml::node& node, int64_t min,
                                    int64_t max) {
  int64_t value = 0;
  if (const auto* integer = node.as_integer()) {
    value = integer->get();
  } else if (const auto* real = node.as_floating_point();
             real != nullptr && real->get() == std::floor(real->get())) {
    if (std::abs(real->get()) >= 0x1p63) return OutOfRange(key, node, min, max);
    value = static_cast<int64_t>(real->get());
  } else {
    return WrongType(key, node, "a whole number");
  }
  if (value < min || value > max) return OutOfRange(key, node, min, max);
  return value;
}

absl::StatusOr<double> ReadReal(const std::string& key, const toml::node& node, double min,
                                double max) {
  if (!node.is_number()) return WrongType(key, node, "a number");
  const double value = node.is_integer() ? static_cast<double>(node.as_integer()->get())
                                         : node.as_floating_point()->get();
  if (std::isnan(value) || value < min || value > max) return OutOfRange(key, node, min, max);
  return value;
}

absl::StatusOr<bool> ReadBool(const std::string& key, const toml::node& node) {
  if (!node.is_boolean()) return WrongType(key, node, "true or false");
  return node.as_boolean()->get();
}

absl::StatusOr<std::string> ReadString(const std::string& key, const toml::node& node) {
  if (!node.is_string()) return WrongType(key, node, "text");
  return node.as_string()->get();
}

}  // namespace rollpack
