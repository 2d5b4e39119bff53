#include "actors/play/terminal.h"

#include <sstream>

#include "actors/envs/registry.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using testing::HasSubstr;
using testing::Not;

// What a person sees who types this. The policy takes the first legal action.
std::string Transcript(const std::string& game, const std::string& typed) {
  const std::unique_ptr<Environment> env = Must(FindEnvironment({game, ""}))();
  const AskPolicy first_legal = [spec = env->spec()](std::span<const uint8_t> row) {
    return PolicyAnswers{{LegalActionsIn(spec, row).front()}, {}};
  };
  std::istringstream in(typed);
  std::ostringstream out;
  Must(PlayInTerminal(*env, first_legal, 1, in, out));
  return out.str();
}

TEST(Terminal, ShowsTheBoardAndSwapsSeats) {
  const std::string seen = Transcript("tic-tac-toe", "5\n3\n7\nquit\n");
  EXPECT_THAT(seen,
              HasSubstr(" O O X\n 4 X 6\n X 8 9\nYou win. So far: 1 won, 0 drawn, 0 lost.\n"));
  EXPECT_THAT(seen, HasSubstr("Game 2\nThe policy: 1\nYou are O.\n X 2 3\n"));
  EXPECT_THAT(Transcript("connect-four", "2\n3\n2\n3\n"),
              HasSubstr(" O . . . . . .\n O . . . . . .\n O X X . . . .\n O X X . . . .\n 1 2 3 4 "
                        "5 6 7\nYou lose."));
}

TEST(Terminal, TakesMovesAsPeopleTypeThem) {
  for (const char* typed : {"raise to 2.5", "  R 2.50\r", "Raise\t2.5", "all", "ALL-IN", "r 50"}) {
    EXPECT_THAT(Transcript("holdem", typed + std::string("\n")), HasSubstr("The policy: fold\n"))
        << typed;
  }
  EXPECT_THAT(Transcript("holdem", "r 3\n"),
              HasSubstr("You win 1. So far: 1 won, 0 drawn, 0 lost, and 1 big blinds."));
}

TEST(Terminal, AsksAgainAfterAnIllegalMove) {
  for (const char* typed :
       {"", "raise", "raise 1.5", "raise 2.2", "check", "raise 3 4", "\x1b[2J"}) {
    const std::string seen = Transcript("holdem", typed + std::string("\nf\n"));
    EXPECT_THAT(seen, HasSubstr("is not one of these moves.\nYour move (fold, call, raise to 2, "))
        << typed;
    EXPECT_THAT(seen, HasSubstr("You lose 0.5."));
    EXPECT_THAT(seen, Not(HasSubstr("\x1b")));
  }
}

TEST(Terminal, ShowsThePolicysCardsOnlyAtAShowdown) {
  for (const auto& [game, showdown, fold] : {std::tuple{"holdem", "c\nc\nc\nc\n", "r 2\n"},
                                             {"leduc", "c\nc\n", "r\n"},
                                             {"kuhn", "c\n", "b\n"}}) {
    EXPECT_THAT(Transcript(game, showdown), HasSubstr("The policy's card"));
    EXPECT_THAT(Transcript(game, fold),
                testing::AllOf(HasSubstr("You win 1."), Not(HasSubstr("The policy's card"))));
  }
}

}  // namespace
}  // namespace rollpack
