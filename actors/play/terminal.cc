#include "actors/play/terminal.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "actors/play/playable.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

std::vector<std::string> WordsOf(const std::string& text) {
  std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
  std::erase(words, "to");
  return words;
}

// A word may be cut short, and a number must be equal. So "r 3" means "raise to 3".
bool Means(const std::string& typed, const std::string& name) {
  const auto is_same = [](const std::string& own, const std::string& word) {
    double own_number = 0;
    double number = 0;
    return absl::SimpleAtod(word, &number)
               ? absl::SimpleAtod(own, &own_number) && own_number == number
               : word.starts_with(own);
  };
  const std::vector<std::string> names = absl::StrSplit(name, " or ");
  return std::ranges::any_of(names, [&](const std::string& one) {
    return std::ranges::equal(WordsOf(typed), WordsOf(one), is_same);
  });
}

std::string ListOf(std::vector<std::string> names) {
  constexpr int64_t kFirst = 4;
  constexpr int64_t kLast = 2;
  if (std::ssize(names) > 2 * (kFirst + kLast)) {
    names.erase(names.begin() + kFirst + 1, names.end() - kLast);
    names[kFirst] = "...";
  }
  return absl::StrJoin(names, ", ");
}

// Asks until the answer names one legal action. Empty if the person has left.
std::optional<int64_t> ReadMove(const Playable& game, const std::vector<int64_t>& legal,
                                std::istream& in, std::ostream& out) {
  std::vector<std::string> names;
  names.reserve(legal.size());
  for (const int64_t action : legal) names.push_back(game.NameOfAction(action));
  std::string typed;
  while (out << "Your move (" << ListOf(names) << "; or quit): " << std::flush &&
         std::getline(in, typed)) {
    if (Means(typed, "quit")) return std::nullopt;
    const auto is_meant = [&](const std::string& name) { return Means(typed, name); };
    if (std::ranges::count_if(names, is_meant) == 1)
      return legal[std::ranges::find_if(names, is_meant) - names.begin()];
    out << Quote(typed) << " is not one of these moves.\n";
  }
  out << '\n';
  return std::nullopt;
}

struct Tally {
  int64_t wins = 0;
  int64_t draws = 0;
  int64_t losses = 0;
  double total = 0;

  // Counts a game, and says how it ended.
  std::string Add(double result, const std::string& unit) {
    ++(result > 0 ? wins : result < 0 ? losses : draws);
    total += result;
    const std::string amount = unit.empty() ? "" : absl::StrCat(" ", std::abs(result));
    const std::string ending =
        result == 0 ? "A draw." : absl::StrCat(result > 0 ? "You win" : "You lose", amount, ".");
    return absl::StrCat(ending, " So far: ", wins, " won, ", draws, " drawn, ", losses, " lost",
                        unit.empty() ? "" : absl::StrCat(", and ", total, " ", unit), ".\n");
  }
};

}  // namespace

absl::Status PlayInTerminal(Environment& env, const AskPolicy& ask, uint64_t seed, std::istream& in,
                            std::ostream& out) {
  const auto& game = dynamic_cast<const Playable&>(env);
  const EnvSpec spec = env.spec();
  Environment::Random random(seed);
  std::vector<uint8_t> row(spec.observation.row_bytes());
  Tally tally;
  for (int64_t number = 1;; ++number) {
    const int seat = number % 2 == 1 ? 0 : 1;
    out << "\nGame " << number << '\n';
    env.Reset(random);
    double result = 0;
    for (Environment::Outcome outcome; !outcome.terminated;) {
      env.Observe(row);
      const bool is_persons_turn = MoverIn(spec, row) == seat;
      std::optional<int64_t> action;
      if (is_persons_turn) {
        out << game.Describe(seat);
        action = ReadMove(game, LegalActionsIn(spec, row), in, out);
        if (!action) return absl::OkStatus();
      } else {
        ASSIGN_OR_RETURN(const PolicyAnswers answers, ask(row));
        action = answers.actions.front();
        out << "The policy: " << game.NameOfAction(*action) << '\n';
      }
      ASSIGN_OR_RETURN(outcome, env.Step(*action, random));
      result += is_persons_turn ? outcome.reward : -outcome.reward;
    }
    out << game.Describe(seat) << tally.Add(result, game.unit());
  }
}

}  // namespace rollpack
