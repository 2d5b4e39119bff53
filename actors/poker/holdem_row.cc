#include "actors/poker/holdem_row.h"

#include <algorithm>
#include <compare>

namespace rollpack {
namespace {

constexpr int64_t kHandSize = std::tuple_size_v<HandFeatures>;
constexpr int64_t kBoardSize = 24;
constexpr int64_t kBettingSize = 68;
constexpr int64_t kObsSize = kHandSize + kBoardSize + kBettingSize;
constexpr int64_t kValueObsSize = kObsSize + kHandSize + 10;

// Writes values of 0 and 1, one after another.
struct Flags {
  uint8_t* next;

  void Add(bool flag) { *next++ = flag ? 1 : 0; }
  // A number is written as whether it reaches each level, so that near numbers look alike.
  void AddLevels(int number, int lowest, int highest) {
    for (int level = lowest; level <= highest; ++level) Add(number >= level);
  }
  template <size_t kCount>
  void AddLevels(int number, const std::array<int, kCount>& levels) {
    std::array<uint8_t, kCount> flags;  // Local, so that the compiler may use SIMD.
    for (size_t i = 0; i < kCount; ++i) flags[i] = number >= levels[i] ? 1 : 0;
    Append(flags);
  }
  void AddZeros(int64_t count) { next = std::fill_n(next, count, 0); }
  void Append(std::span<const uint8_t> flags) { next = std::ranges::copy(flags, next).out; }
};

// The higher and the lower rank of a hand, from 0 to 12.
std::array<int, 2> TwoRanks(Cards hand) {
  const Ranks ranks = RanksOf(hand);
  return {31 - std::countl_zero(ranks), std::countr_zero(ranks)};
}

// The ranks of which one more card would make a straight.
Ranks StraightOuts(Ranks ranks) {
  Ranks outs = 0;
  for (int low = 0; low < 10; ++low) {
    const Ranks missing = ~WithLowAce(ranks) & Ranks{31} << low;
    outs |= (missing & (missing - 1)) == 0 ? missing : 0;
  }
  return outs >> 1 | (outs & 1) << 12;
}

void AddFlushDraw(Cards hand, Cards board, Flags& out) {
  int longest = 0;
  int higher_cards_out = 0;
  for (int suit = 0; suit < 4; ++suit) {
    const Ranks own = RanksInSuit(hand, suit);
    const Ranks all = own | RanksInSuit(board, suit);
    if (own == 0 || CountOf(all) < std::max(longest, 3)) continue;
    const int higher = CountOf((~all & 0x1fff) >> std::bit_width(own));
    higher_cards_out = CountOf(all) > longest ? higher : std::min(higher, higher_cards_out);
    longest = CountOf(all);
  }
  out.AddLevels(longest, 3, 4);
  for (const int most : {0, 2, 5}) out.Add(longest > 0 && higher_cards_out <= most);
}

void AddBoard(Cards board, int round, Flags& out) {
  if (board == 0) return out.AddZeros(kBoardSize);
  const Ranks ranks = RanksOf(board);
  for (int rank = 0; rank < 13; ++rank) out.Add((ranks >> rank & 1) != 0);
  out.AddLevels(HandRank::Of(board).category(), HandRank::kPair, HandRank::kTrips);
  int in_one_suit = 0;
  for (int suit = 0; suit < 4; ++suit)
    in_one_suit = std::max(in_one_suit, CountOf(RanksInSuit(board, suit)));
  out.AddLevels(in_one_suit, 2, 4);
  int in_one_straight = 0;
  for (int low = 0; low < 10; ++low)
    in_one_straight = std::max(in_one_straight, CountOf(WithLowAce(ranks) >> low & 31));
  out.AddLevels(in_one_straight, 3, 4);
  out.AddLevels(round, 1, 3);
}

void AddBetting(const HoldemBetting& betting, Flags& out) {
  const int mover = betting.mover();
  const auto& levels = betting.rules().stake_levels;
  out.Add(mover == 1);
  out.AddLevels(betting.stake(mover), levels);
  out.AddLevels(betting.stake(1 - mover), levels);
  // The pot odds: the call's share of the pot that the call would make.
  for (const int percent : {0, 15, 24, 30, 35, 41, 46})
    out.Add(100 * betting.to_call() > percent * (betting.pot() + betting.to_call()));
  for (int round = 0; round < HoldemBetting::kRounds; ++round) {
    const auto& [raises, stake] = betting.history(round);
    out.AddLevels(raises[mover], 1, 2);
    out.AddLevels(raises[1 - mover], 1, 2);
    if (round + 1 < HoldemBetting::kRounds)
      out.AddLevels(stake, std::array{levels[2], levels[5], levels[8], levels[11]});
  }
}

}  // namespace

EnvSpec HoldemSpec(const HoldemRules& rules) {
  return {
      .observation = *Spec::Create({{fields::kObs, {kObsSize}, DType::kBool, true},
                                    {fields::kValueObs, {kValueObsSize}, DType::kBool, true},
                                    {fields::kActionMask, {rules.actions()}, DType::kBool, true},
                                    {fields::kPlayer, {}, DType::kUint8}}),
      .actions = rules.actions(),
      .longest_episode = rules.longest_hand()};
}

[[gnu::flatten]] HandFeatures FeaturesOfHand(Cards hand, Cards board) {
  constexpr int kAboveBoard = 36;
  HandFeatures features = {};
  Flags out = {features.data()};
  const auto [high, low] = TwoRanks(hand);
  for (const int rank : {high, low})
    out.AddLevels(rank, std::array{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  for (const int gap : {0, 1, 3}) out.Add(high - low <= gap);
  out.Add(std::countr_zero(hand) / 16 == (63 - std::countl_zero(hand)) / 16);
  if (board == 0) {  // Most decisions come before the flop, where all the rest but a pair is 0.
    out.Add(high == low);
    features[kAboveBoard] = high == low ? 1 : 0;
    return features;
  }
  const HandRank::Category made = HandRank::Of(hand | board).category();
  out.AddLevels(made, HandRank::kPair, HandRank::kStraightFlush);
  out.Add(made > HandRank::Of(board).category());
  for (const int rank : {high, low}) {
    const Ranks from_here_up = RanksOf(board) >> rank;
    out.Add((from_here_up & 1) != 0);
    out.AddLevels(CountOf(from_here_up >> 1), 1, 3);
  }
  AddFlushDraw(hand, board, out);
  out.AddLevels(CountOf(StraightOuts(RanksOf(hand | board)) & ~StraightOuts(RanksOf(board))), 1, 2);
  return features;
}

[[gnu::flatten]] void WriteHoldemRow(const HoldemBetting& betting, Cards own, Cards other,
                                     Cards board, std::span<uint8_t> row) {
  Flags out = {row.data()};
  out.Append(FeaturesOfHand(own, board));
  AddBoard(board, betting.round(), out);
  AddBetting(betting, out);

  out.Append(row.first(kObsSize));
  out.Append(FeaturesOfHand(other, board));
  const auto order = HandRank::Of(own | board) <=> HandRank::Of(other | board);
  out.Add(std::is_gt(order));
  out.Add(std::is_lt(order));
  for (const int own_rank : TwoRanks(own)) {
    for (const int other_rank : TwoRanks(other)) {
      out.Add(own_rank > other_rank);
      out.Add(own_rank < other_rank);
    }
  }

  const int64_t smallest_raise = betting.smallest_raise();
  out.Add(betting.to_call() > 0);
  out.Add(true);
  out.AddZeros(smallest_raise - HoldemBetting::kFirstRaise);
  out.next = std::fill_n(out.next, betting.rules().actions() - smallest_raise, 1);
  out.Add(betting.mover() == 1);
}

}  // namespace rollpack
