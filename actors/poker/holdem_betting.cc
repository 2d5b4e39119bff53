#include "actors/poker/holdem_betting.h"

#include <cmath>

namespace rollpack {

std::vector<int> AmountLadder(int first, int last, int count) {
  std::vector<int> amounts;
  for (int i = 0; i < count; ++i) {
    const double share = count == 1 ? 1 : static_cast<double>(i) / (count - 1);
    const auto ideal = static_cast<int>(std::lround(first * std::pow(1.0 * last / first, share)));
    const int least = amounts.empty() ? 1 : amounts.back() + 1;
    amounts.push_back(std::min(std::max(ideal, least), last - (count - 1 - i)));
  }
  return amounts;
}

HoldemRules::HoldemRules(int big_blinds, int raise_sizes)
    : stack(big_blinds * kBigBlind), raises(AmountLadder(2 * kBigBlind, stack, raise_sizes)) {
  for (int amount = 0; amount <= stack; ++amount)
    raises_below.push_back(std::ranges::lower_bound(raises, amount) - raises.begin());
  stake_levels.fill(stack);
  std::ranges::copy(AmountLadder(kBigBlind, stack, std::min<int>(stack, stake_levels.size())),
                    stake_levels.begin());
}

// Each raise but an all-in adds a big blind or more. A round has two other moves at most.
int64_t HoldemRules::longest_hand() const {
  return std::min<int64_t>(std::ssize(raises), stack / kBigBlind - 1) + 2 * HoldemBetting::kRounds;
}

int64_t HoldemBetting::smallest_raise() const {
  const int to_match = stakes_[1 - mover_];
  if (to_match == rules_->stack) return rules_->actions();
  const int least = std::min(to_match + last_raise_, rules_->stack);
  return kFirstRaise + rules_->raises_below[least];
}

bool HoldemBetting::IsLegal(int64_t action) const {
  if (is_over_) return false;
  if (action == kFold) return to_call() > 0;
  return action == kCall || (action >= smallest_raise() && action < rules_->actions());
}

int64_t HoldemBetting::PotRaise() const {
  const std::vector<int>& raises = rules_->raises;
  const auto distance = [wanted = 3 * stakes_[1 - mover_]](int amount) {
    return std::abs(amount - wanted);
  };
  const auto nearest = std::ranges::min_element(raises.begin() + (smallest_raise() - kFirstRaise),
                                                raises.end(), {}, distance);
  return kFirstRaise + (nearest - raises.begin());
}

void HoldemBetting::Apply(int64_t action) {
  if (action == kFold) {
    is_over_ = has_folded_ = true;
    return;
  }
  const int to_match = stakes_[1 - mover_];
  stakes_[mover_] = action == kCall ? to_match : rules_->raises[action - kFirstRaise];
  if (action != kCall) {
    last_raise_ = stakes_[mover_] - to_match;
    ++rounds_[round_].raises[mover_];
  }
  if (action != kCall || !call_ends_round_) {
    call_ends_round_ = true;
    mover_ = 1 - mover_;
    return;
  }
  rounds_[round_].stake = to_match;
  is_over_ = round_ == kRounds - 1 || to_match == rules_->stack;
  round_ = is_over_ ? kRounds - 1 : round_ + 1;
  last_raise_ = kBigBlind;
  call_ends_round_ = false;
  if (!is_over_) mover_ = 1;
}

}  // namespace rollpack
