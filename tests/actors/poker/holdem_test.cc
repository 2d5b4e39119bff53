// tests/python/games compares the rules with OpenSpiel's.

#include "actors/poker/holdem.h"

#include <numeric>
#include <set>

#include "actors/evaluation/match.h"
#include "actors/loop/native_group.h"
#include "actors/poker/hand_range.h"
#include "actors/poker/holdem_row.h"
#include "actors/poker/local_best_response.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using testing::ElementsAre;

Cards Parse(std::string_view text) {
  Cards cards = 0;
  for (size_t at = 0; at < text.size(); at += 3) {
    cards |= CardNumbered(4 * std::string_view("23456789TJQKA").find(text[at]) +
                          std::string_view("cdhs").find(text[at + 1]));
  }
  return cards;
}

double MeanOf(const Report& report) {
  return std::reduce(report.returns.begin(), report.returns.end()) / std::ssize(report.returns);
}

// A policy that takes the action that `choose` gives for each row.
template <typename Choose>
AskPolicy Pure(const EnvSpec& spec, Choose choose) {
  return [=](std::span<const uint8_t> rows) {
    PolicyAnswers answers;
    for (; !rows.empty(); rows = rows.subspan(spec.observation.row_bytes())) {
      answers.action_probs.resize(answers.action_probs.size() + spec.actions);
      answers.action_probs.end()[answers.actions.emplace_back(choose(rows)) - spec.actions] = 1;
    }
    return answers;
  };
}

TEST(HandRank, AllFiveCardHandsHaveTheKnownCounts) {
  std::array<int, 9> hands = {};
  std::vector<bool> is_seen(size_t{9} << 26);
  std::array<int, 9> distinct = {};
  const auto add = [&](const auto& again, Cards cards, int from, int missing) -> void {
    for (int card = from; missing > 0 && card < kDeckSize; ++card)
      again(again, cards | CardNumbered(card), card + 1, missing - 1);
    if (missing > 0) return;
    const HandRank rank = HandRank::Of(cards);
    ++hands[rank.category()];
    distinct[rank.category()] += is_seen[rank.value] ? 0 : 1;
    is_seen[rank.value] = true;
  };
  add(add, 0, 0, 5);
  EXPECT_THAT(hands, ElementsAre(1302540, 1098240, 123552, 54912, 10200, 5108, 3744, 624, 40));
  EXPECT_THAT(distinct, ElementsAre(1277, 2860, 858, 858, 10, 1277, 156, 156, 10));
}

TEST(HandRank, SevenCardsRankAsTheirBestFive) {
  std::mt19937_64 random(1);
  for (int deal = 0; deal < 20'000; ++deal) {
    // Half the deals have only six ranks, so that the rare categories come up.
    Cards all = 0;
    const Cards left_out = deal % 2 == 0 ? 0 : 0x0fe00fe00fe00fe0;
    std::array<Cards, 7> cards = {};
    for (Cards& card : cards) all |= card = DrawCard(all | left_out, random);
    HandRank best = {0};
    for (int i = 0; i < 7; ++i) {
      for (int j = 0; j < i; ++j) best = std::max(best, HandRank::Of(all ^ cards[i] ^ cards[j]));
    }
    ASSERT_EQ(HandRank::Of(all).value, best.value) << TextOfCards(all);
  }
}

TEST(HoldemRules, FewerRaisesGrowByAFactorUpToAllIn) {
  std::vector<int> every_amount(100);
  std::iota(every_amount.begin(), every_amount.end(), 1);
  EXPECT_EQ(HoldemRules(50, 100).raises, every_amount);
  EXPECT_THAT(HoldemRules(32, 5).raises, ElementsAre(4, 8, 16, 32, 64));
  EXPECT_THAT(HoldemRules(50, 1).raises, ElementsAre(100));
}

TEST(HoldemRules, NoHandIsLongerThanTheSpecSays) {
  for (const auto& [stack, raises] : {std::pair{50, 100}, {50, 6}, {2, 4}, {7, 9}}) {
    const HoldemRules rules(stack, raises);
    HoldemBetting betting(rules);
    int moves = 0;
    // The players check to the river, and then make the smallest raises.
    for (; !betting.is_over(); ++moves) {
      const bool may_raise =
          betting.round() == 3 && moves > 6 && betting.smallest_raise() < rules.actions();
      betting.Apply(may_raise ? betting.smallest_raise() : HoldemBetting::kCall);
    }
    EXPECT_LE(moves, rules.longest_hand());
    EXPECT_TRUE(raises != 100 || moves == rules.longest_hand()) << moves;
  }
}

TEST(HoldemRow, OnlyTheCriticSeesTheOtherHand) {
  const HoldemRules rules(50, 100);
  const Spec spec = HoldemSpec(rules).observation;
  const auto row = [&](const char* own, const char* other) {
    std::vector<uint8_t> bytes(spec.row_bytes());
    WriteHoldemRow(HoldemBetting(rules), Parse(own), Parse(other), 0, bytes);
    return std::pair{std::vector(&bytes[0], &bytes[spec.offset(1)]),
                     std::vector(&bytes[spec.offset(1)], &bytes[spec.offset(2)])};
  };
  const auto [obs, value_obs] = row("As Kd", "7c 2d");
  EXPECT_EQ(obs, row("As Kd", "Qc Qd").first);
  EXPECT_NE(value_obs, row("As Kd", "Qc Qd").second);
  EXPECT_TRUE(std::equal(obs.begin(), obs.end(), value_obs.begin()));
  std::set<HandFeatures> kinds;
  for (const Cards hand : HandRange::AllHands()) kinds.insert(FeaturesOfHand(hand, 0));
  EXPECT_EQ(kinds.size(), 169) << "the starting hands that differ by more than their suits";
}

TEST(HoldemRow, DrawsAreTheHandsOwn) {
  const auto draws = [](const char* hand, const char* board) {
    const HandFeatures all = FeaturesOfHand(Parse(hand), Parse(board));
    return std::vector(all.end() - 7, all.end());
  };
  EXPECT_THAT(draws("As 2s", "Ks 9s 7d"), ElementsAre(1, 1, 1, 1, 1, 0, 0)) << "the nut flush draw";
  EXPECT_THAT(draws("9c 8d", "7s 6h 2h"), ElementsAre(0, 0, 0, 0, 0, 1, 1)) << "open-ended";
  EXPECT_THAT(draws("Ac 2d", "3s 5h Kh"), ElementsAre(0, 0, 0, 0, 0, 1, 0)) << "a four is missing";
  EXPECT_THAT(draws("2c 2d", "9s 8s 7s 6s"), ElementsAre(0, 0, 0, 0, 0, 0, 0)) << "the board's";
}

TEST(HandRange, AcesWin85PercentAgainstAnyHand) {
  std::mt19937_64 random(1);
  const Cards aces = Parse("As Ah");
  double equity = 0;
  for (int i = 0; i < 20; ++i) equity += HandRange(aces).Equity(aces, 0, random) / 20;
  EXPECT_NEAR(equity, 0.852, 0.006);
  const Cards board = Parse("Ad Ac 7h 2s 9d");
  EXPECT_NEAR(HandRange(aces | board).Equity(aces, board, random), 1, 1e-9);
}

class HoldemScore : public testing::Test {
 protected:
  std::shared_ptr<const HoldemRules> rules_ = std::make_shared<HoldemRules>(50, 100);
  EnvSource source_ = NativeSource([this] { return std::make_unique<Holdem>(rules_); });
  Player folds_ = FixedPokerPlayer(source_.spec, 0);
  Player calls_ = FixedPokerPlayer(source_.spec, 1);
  Player raises_ = FixedPokerPlayer(source_.spec, 2);
};

TEST_F(HoldemScore, AlwaysFoldingLoses750ToAlwaysRaising) {
  EXPECT_EQ(MeanOf(Must(PlayMatch(source_, folds_, raises_, {100, 1, 16}))), -0.75);
  EXPECT_EQ(MeanOf(Must(PlayMatch(source_, raises_, folds_, {100, 1, 16}))), 0.75);
  const AskPolicy ask =
      Pure(source_.spec, [&](auto row) { return LegalActionsIn(source_.spec, row).front(); });
  // Against a player who never bets or calls, the responder wins the blinds in either seat.
  EXPECT_NEAR(MeanOf(Must(PlayLocalBestResponse(*rules_, ask, 20, 1))), -0.75, 1e-9);
}

TEST_F(HoldemScore, ADuplicateMatchCancelsTheCards) {
  const Report report = Must(PlayMatch(source_, calls_, calls_, {41, 1, 16}));
  ASSERT_EQ(report.returns.size(), 41);
  for (int pair = 0; pair < 20; ++pair)
    EXPECT_EQ(report.returns[2 * pair], -report.returns[2 * pair + 1]);
  EXPECT_THAT(report.returns, testing::IsSupersetOf({-1.0, 1.0}));
  EXPECT_THAT(report.lengths, testing::Each(8));
}

TEST_F(HoldemScore, AMatchCutsLongGamesOff) {
  const Report report = Must(PlayMatch(source_, calls_, calls_, {6, 1, 16, /*max_steps=*/3}));
  EXPECT_EQ(report.cut, 6);
  EXPECT_THAT(report.lengths, testing::Each(3));
}

// The policy goes all-in with aces, and otherwise folds or checks.
TEST(LocalBestResponse, ReadsTheRangeFromThePolicysMoves) {
  const HoldemRules rules(20, 1);
  const EnvSpec spec = HoldemSpec(rules);
  const AskPolicy only_aces = Pure(spec, [&](auto row) {
    const bool has_aces = row[23] == 1;  // The lower card is an ace.
    return has_aces ? LegalActionsIn(spec, row).back() : LegalActionsIn(spec, row).front();
  });
  const Report report = Must(PlayLocalBestResponse(rules, only_aces, 200, 1));
  double as_small_blind = 0;
  for (int hand = 0; hand < 200; hand += 2) as_small_blind += report.returns[hand] / 100;
  // The policy has aces once in 221 hands. The responder then folds its big blind.
  EXPECT_NEAR(as_small_blind, (1 - 0.5 * 220) / 221, 0.002);
}

}  // namespace
}  // namespace rollpack
