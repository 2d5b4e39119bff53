// Parses the JSON in a saved file, whose numbers are mostly sizes and counts.
#ifndef ROLLPACK_LEARNER_CHECKPOINT_PARSE_JSON_H_
#define ROLLPACK_LEARNER_CHECKPOINT_PARSE_JSON_H_

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include <nlohmann/json.hpp>

namespace rollpack {

// The JSON library casts any number to an integer on request, which is undefined for a huge one.
// So a number that is no integer becomes text here, and reading it as a number throws. Numbers
// under the top-level `real_keys` are kept.
inline nlohmann::json ParseSavedJson(std::string_view text,
                                     std::initializer_list<const char*> real_keys = {}) {
  using Token = nlohmann::json::parse_event_t;
  bool is_real = false;
  return nlohmann::json::parse(text, [&](int depth, Token token, nlohmann::json& value) {
    if (token == Token::key && depth == 1) {
      is_real = std::ranges::any_of(real_keys, [&](const char* key) { return value == key; });
    }
    if (value.is_number_float() && !is_real) value = value.dump();
    return true;
  });
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_PARSE_JSON_H_
