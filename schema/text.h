// Users' and peers' text, made fit for a one-line message.
#ifndef ROLLPACK_SCHEMA_TEXT_H_
#define ROLLPACK_SCHEMA_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

namespace rollpack {

// `text` with control characters written as \xNN.
std::string Printable(std::string_view text);

// Printable, shortened if long, and in double quotes.
std::string Quote(std::string_view text);

// "did you mean X?" if one of `known` is close to `typed`; otherwise a list of them.
std::string Suggest(std::string_view typed, const std::vector<std::string>& known);

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_TEXT_H_
