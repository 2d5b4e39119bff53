// Formats text from users and peers for one-line error messages.
#ifndef ROLLPACK_SCHEMA_TEXT_H_
#define ROLLPACK_SCHEMA_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

namespace rollpack {

// `text` with control characters written as \xNN.
std::string Printable(std::string_view text);

// Returns Printable(text), shortened if it is long, in double quotes.
std::string Quote(std::string_view text);

// Returns "did you mean X?" if one of `known` is close to `typed`, and otherwise lists `known`.
std::string Suggest(std::string_view typed, const std::vector<std::string>& known);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_TEXT_H_
