#include "actors/poker/local_best_response.h"

#include <map>
#include <random>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "actors/poker/hand_range.h"
#include "actors/poker/holdem_row.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// What both players can see.
struct PublicState {
  HoldemBetting betting;
  Cards board = 0;
  std::vector<int64_t> moves = {};

  void Apply(int64_t action) {
    betting.Apply(action);
    moves.push_back(action);
  }
};

// The hands that a policy can tell apart on one board. One query for each kind serves them all.
struct HandKinds {
  explicit HandKinds(Cards board) {
    std::map<HandFeatures, int> known;
    for (int hand = 0; hand < HandRange::kHands; ++hand) {
      const Cards cards = HandRange::AllHands()[hand];
      if ((cards & board) != 0) continue;
      const auto [kind, is_new] = known.try_emplace(FeaturesOfHand(cards, board), examples.size());
      if (is_new) examples.push_back(cards);
      of_hand[hand] = kind->second;
    }
  }

  std::array<int, HandRange::kHands> of_hand = {};
  std::vector<Cards> examples;
};

// What the policy does with each hand, in one public state.
struct Strategy {
  std::span<const float> Of(int hand) const {
    return std::span(probabilities).subspan(kinds->of_hand[hand] * actions, actions);
  }

  const HandKinds* kinds;
  int64_t actions;
  std::vector<float> probabilities;
};

class Responder {
 public:
  Responder(const HoldemRules& rules, const AskPolicy& ask, uint64_t seed)
      : rules_(rules),
        ask_(ask),
        row_bytes_(HoldemSpec(rules).observation.row_bytes()),
        random_(seed) {}

  // Adds one hand to the report. No cards are dealt to the policy: its moves and the showdown are
  // averaged over its range, and so is each chance that it folds. That gives the same mean as real
  // deals do, with far less variance.
  absl::Status PlayHand(int seat, Report& report) {
    constexpr size_t kMaxKeptStrategies = 1000;
    if (strategies_.size() > kMaxKeptStrategies) {
      strategies_.clear();
      kinds_.clear();
    }
    Cards own = DrawCard(0, random_);
    own |= DrawCard(own, random_);
    HandRange range(own);
    PublicState state = {HoldemBetting(rules_)};
    const HoldemBetting& betting = state.betting;
    double won = 0;
    double reach = 1;  // The probability that the policy has not folded.
    while (reach > 0 && !betting.is_over()) {
      DealBoard(own, range, state);
      if (betting.mover() == seat) {
        ASSIGN_OR_RETURN(const int64_t action, Respond(state, own, range));
        state.Apply(action);
        continue;
      }
      ASSIGN_OR_RETURN(const Strategy* const strategy, StrategyIn(state));
      const double stays = range.Mean(StayProbability{strategy});
      won += reach * (1 - stays) * betting.stake(1 - seat);
      reach *= stays;
      if (stays > 0) state.Apply(DrawMove(*strategy, range));
    }
    if (reach > 0) {
      const double equity = betting.has_folded() ? 0 : range.Equity(own, state.board, random_);
      won += reach * (2 * equity - 1) * betting.stake(seat);
    }
    report.returns.push_back(-won / kBigBlind);
    report.lengths.push_back(std::ssize(state.moves));
    return absl::OkStatus();
  }

 private:
  // The probability that a hand does not fold.
  struct StayProbability {
    double operator()(int hand) const {
      return std::max(0.0, 1.0 - strategy->Of(hand)[HoldemBetting::kFold]);
    }
    const Strategy* strategy;
  };

  void DealBoard(Cards own, HandRange& range, PublicState& state) {
    if (std::popcount(state.board) == state.betting.board_size()) return;
    const Cards hidden = own | HandRange::AllHands()[range.Draw(random_)];
    while (std::popcount(state.board) < state.betting.board_size())
      state.board |= DrawCard(hidden | state.board, random_);
    range.Exclude(state.board);
  }

  // Draws a move of the policy other than a fold, and narrows the range to the hands that make it.
  int64_t DrawMove(const Strategy& strategy, HandRange& range) {
    HandRange staying = range;
    staying.Update(StayProbability{&strategy});
    const std::span<const float> own = strategy.Of(staying.Draw(random_));
    const int64_t action =
        1 + std::discrete_distribution<int64_t>(own.begin() + 1, own.end())(random_);
    range.Update([&](int hand) { return strategy.Of(hand)[action]; });
    return action;
  }

  // Utilities are relative to folding, which gives up the pot and costs nothing more.
  absl::StatusOr<int64_t> Respond(const PublicState& state, Cards own, const HandRange& range) {
    const HoldemBetting& betting = state.betting;
    const auto showdown = [&](const HandRange& against, int stake) {
      return 2 * stake * against.Equity(own, state.board, random_) -
             (stake - betting.stake(betting.mover()));
    };
    int64_t best = HoldemBetting::kCall;
    double best_utility = showdown(range, betting.stake(1 - betting.mover()));
    const int64_t all_in = rules_.actions() - 1;
    const std::set<int64_t> raises =
        betting.IsLegal(all_in) ? std::set{betting.PotRaise(), all_in} : std::set<int64_t>();
    for (const int64_t raise : raises) {
      PublicState raised = state;
      raised.Apply(raise);
      ASSIGN_OR_RETURN(const Strategy* const strategy, StrategyIn(raised));
      const double stays = range.Mean(StayProbability{strategy});
      double utility = (1 - stays) * betting.pot();
      if (stays > 0) {
        HandRange staying = range;
        staying.Update(StayProbability{strategy});
        utility += stays * showdown(staying, raised.betting.stake(betting.mover()));
      }
      if (utility > best_utility) std::tie(best, best_utility) = std::tie(raise, utility);
    }
    return best_utility <= 0 && betting.to_call() > 0 ? HoldemBetting::kFold : best;
  }

  absl::StatusOr<const Strategy*> StrategyIn(const PublicState& state) {
    const auto [found, is_new] = strategies_.try_emplace({state.board, state.moves});
    if (!is_new) return &found->second;
    const HandKinds& kinds = kinds_.try_emplace(state.board, state.board).first->second;
    std::vector<uint8_t> rows(kinds.examples.size() * row_bytes_);
    for (size_t i = 0; i < kinds.examples.size(); ++i) {
      // The policy reads no `value_obs`, so that field repeats the policy's own hand.
      WriteHoldemRow(state.betting, kinds.examples[i], kinds.examples[i], state.board,
                     std::span(rows).subspan(i * row_bytes_, row_bytes_));
    }
    ASSIGN_OR_RETURN(PolicyAnswers answers, ask_(rows));
    return &(found->second = {&kinds, rules_.actions(), std::move(answers.action_probs)});
  }

  const HoldemRules& rules_;
  const AskPolicy& ask_;
  const int64_t row_bytes_;
  std::mt19937_64 random_;
  std::map<Cards, HandKinds> kinds_;
  std::map<std::pair<Cards, std::vector<int64_t>>, Strategy> strategies_;
};

}  // namespace

absl::StatusOr<Report> PlayLocalBestResponse(const HoldemRules& rules, const AskPolicy& ask,
                                             int64_t hands, uint64_t seed) {
  Responder responder(rules, ask, seed);
  Report report = {.opponent = Report::kLocalBestResponse, .in_big_blinds = true};
  for (int64_t hand = 0; hand < hands; ++hand)
    RETURN_IF_ERROR(responder.PlayHand(hand % 2 == 0 ? 1 : 0, report));
  return report;
}

}  // namespace rollpack
