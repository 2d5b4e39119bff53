#include "rollpack/schema/keys.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <absl/strings/str_join.h>

#include "rollpack/schema/settings.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

absl::Status Read(const Key::Integer& kind, const std::string& key, const toml::node& node) {
  ASSIGN_OR_RETURN(*kind.value, ReadInteger(key, node, kind.min, kind.max));
  return absl::OkStatus();
}

absl::Status Read(const Key::Real& kind, const std::string& key, const toml::node& node) {
  ASSIGN_OR_RETURN(*kind.value, ReadReal(key, node, kind.min, kind.max));
  return absl::OkStatus();
}

absl::Status Read(const Key::Flag& kind, const std::string& key, const toml::node& node) {
  ASSIGN_OR_RETURN(*kind.value, ReadBool(key, node));
  return absl::OkStatus();
}

absl::Status Read(const Key::Text& kind, const std::string& key, const toml::node& node) {
  const auto& [value, choices] = kind;
  ASSIGN_OR_RETURN(*value, ReadString(key, node));
  if (choices.empty() || std::ranges::count(choices, *value) > 0) return absl::OkStatus();
  return Invalid(key, ": unknown value ", Quote(*value), "; ", Suggest(*value, choices));
}

absl::Status Read(const Key::Sizes& kind, const std::string& key, const toml::node& node) {
  if (!node.is_array() || node.as_array()->size() > 64) {
    return WrongType(key, node, "a list of up to 64 sizes, such as [64, 64]");
  }
  kind.value->clear();
  for (const toml::node& size : *node.as_array()) {
    ASSIGN_OR_RETURN(kind.value->emplace_back(), ReadInteger(key, size, 1, kind.max));
  }
  return absl::OkStatus();
}

absl::Status Read(const Key::Table& /*kind*/, const std::string& key, const toml::node& node) {
  return node.is_table() ? absl::OkStatus() : WrongType(key, node, "a table");
}

absl::Status Read(const Key::List& /*kind*/, const std::string& key, const toml::node& node) {
  return node.is_array() ? absl::OkStatus() : WrongType(key, node, "a list, such as [\"NAME\"]");
}

std::string Format(const Key::Integer& kind) {
  return *kind.value < kind.min ? "" : absl::StrCat(*kind.value);
}

// The shortest text that reads back exactly, where toml++ would write 0.98999999999999999.
std::string Format(const Key::Real& kind) {
  if (*kind.value < kind.min) return "";
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), *kind.value).ptr};
}

std::string Format(const Key::Flag& kind) { return *kind.value ? "true" : "false"; }
std::string Format(const Key::Text& kind) { return FormatToml(toml::value(*kind.value)); }
std::string Format(const Key::Table& /*kind*/) { return ""; }
std::string Format(const Key::List& /*kind*/) { return ""; }

std::string Format(const Key::Sizes& kind) {
  return absl::StrCat("[", absl::StrJoin(*kind.value, ", "), "]");
}

}  // namespace

std::string Key::Write() const {
  return std::visit([](const auto& own) { return Format(own); }, kind);
}

absl::Status ReadKeys(const std::vector<Key>& keys, const toml::node& node,
                      const std::string& path) {
  const auto key = std::ranges::find(keys, path, &Key::path);
  if (key != keys.end()) {
    return std::visit([&](const auto& kind) { return Read(kind, path, node); }, key->kind);
  }
  const bool is_section = std::ranges::count(keys, path, &Key::section) > 0;
  if (node.is_table() && (is_section || path.empty() || !node.as_table()->empty())) {
    for (const auto& [name, child] : *node.as_table()) {
      RETURN_IF_ERROR(
          ReadKeys(keys, child, absl::StrCat(path, path.empty() ? "" : ".", std::string(name))));
    }
    return absl::OkStatus();
  }
  if (is_section) return WrongType(Printable(path), node, "a table");
  // The likeliest mistake is the right name in the wrong section, or in no section.
  const auto same_name = std::ranges::find(keys, path.substr(path.rfind('.') + 1), &Key::name);
  if (same_name != keys.end()) {
    return Invalid(Printable(path), ": unknown key; did you mean ", same_name->path(), "?");
  }
  std::vector<std::string> known(keys.size());
  std::ranges::transform(keys, known.begin(), &Key::path);
  return UnknownKey(path, known);
}

absl::StatusOr<toml::table> ReadConfig(const std::vector<Key>& keys, const std::string& text,
                                       const std::string& source,
                                       const std::vector<std::string>& overrides) {
  ASSIGN_OR_RETURN(toml::table table, ParseToml(text, source));
  for (const std::string& assignment : overrides) RETURN_IF_ERROR(ApplyOverride(assignment, table));
  RETURN_IF_ERROR(ReadKeys(keys, table));
  return table;
}

}  // namespace rollpack
