// The betting of one hand of heads-up no-limit hold'em, by the rules of the ACPC's dealer.
#ifndef ROLLPACK_ACTORS_POKER_HOLDEM_BETTING_H_
#define ROLLPACK_ACTORS_POKER_HOLDEM_BETTING_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace rollpack {

// Amounts are in chips, and the small blind is one chip.
inline constexpr int kBigBlind = 2;

// `count` rising amounts that end at `last`. They start at `first` and grow by a constant factor,
// as far as whole chips allow. `count` is at most `last`.
std::vector<int> AmountLadder(int first, int last, int count);

struct HoldemRules {
  static constexpr int kMaxRaiseSizes = 100;

  HoldemRules(int big_blinds, int raise_sizes);
  int64_t actions() const { return 2 + std::ssize(raises); }
  int64_t longest_hand() const;

  int stack;
  // Action 2 + i raises the player's stake in the whole hand to raises[i]. The last is all-in.
  std::vector<int> raises;
  std::vector<uint8_t> raises_below;  // For each amount up to the stack: how many raises are lower.
  std::array<int, 16> stake_levels;   // What an observation compares the stakes with.
};

// Seat 0 has the small blind. It moves first before the flop, and second afterwards.
class HoldemBetting {
 public:
  static constexpr int64_t kFold = 0;
  static constexpr int64_t kCall = 1;  // Or check.
  static constexpr int64_t kFirstRaise = 2;
  static constexpr int kRounds = 4;

  struct Round {
    std::array<int, 2> raises = {};  // By each seat.
    int stake = 0;                   // Each player's, once the round is over.
  };

  // `rules` must outlive this object and its copies.
  explicit HoldemBetting(const HoldemRules& rules) : rules_(&rules) {}

  const HoldemRules& rules() const { return *rules_; }
  int mover() const { return mover_; }
  int stake(int seat) const { return stakes_[seat]; }
  int pot() const { return stakes_[0] + stakes_[1]; }
  int to_call() const { return stakes_[1 - mover_] - stakes_[mover_]; }
  int round() const { return round_; }
  const Round& history(int round) const { return rounds_[round]; }
  // How many cards of the board are face up. A showdown shows them all.
  int board_size() const { return round_ == 0 ? 0 : 2 + round_; }
  bool is_over() const { return is_over_; }
  bool has_folded() const { return has_folded_; }  // The mover then is the player who folded.

  // Every action from this one on is legal. It is rules().actions() if the mover cannot raise.
  int64_t smallest_raise() const;
  bool IsLegal(int64_t action) const;
  // The legal raise that comes nearest to a raise by the size of the pot. One must be legal.
  int64_t PotRaise() const;
  // `action` must be legal.
  void Apply(int64_t action);

 private:
  const HoldemRules* rules_;
  std::array<int, 2> stakes_ = {1, kBigBlind};
  std::array<Round, kRounds> rounds_ = {};
  int last_raise_ = kBigBlind;  // The next raise of this round adds at least as much.
  int round_ = 0;
  int mover_ = 0;
  bool call_ends_round_ = false;
  bool is_over_ = false;
  bool has_folded_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_POKER_HOLDEM_BETTING_H_
