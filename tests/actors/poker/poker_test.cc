// The expected values are the exact facts that OpenSpiel's tests give for these games.

#include <cstring>

#include "actors/evaluation/exploitability.h"
#include "actors/poker/kuhn.h"
#include "actors/poker/leduc.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

class Solved {
 public:
  explicit Solved(const Game& game) : spec_(game.spec()), tree_(Must(GameTree::Walk(game))) {}

  const GameTree& tree() const { return tree_; }
  int64_t states() const {
    return std::ssize(tree_.observations()) / spec_.observation.row_bytes();
  }

  // `weight(obs, mask, action)` need not be normalized.
  template <typename Weight>
  std::vector<float> Policy(Weight weight) const {
    std::vector<float> policy;
    for (int64_t state = 0; state < states(); ++state) {
      const uint8_t* const row = &tree_.observations()[state * spec_.observation.row_bytes()];
      std::vector<float> obs(spec_.observation[0].elements());
      std::memcpy(obs.data(), row, spec_.observation[0].bytes());
      for (int64_t action = 0; action < spec_.actions; ++action) {
        policy.push_back(weight(obs, row + spec_.observation.offset(2), action));
      }
    }
    return policy;
  }

  double NashConvOfUniformPlay() const {
    return 2 * tree_.Exploitability(Policy([](auto&, auto*, int64_t) { return 1.0F; }));
  }
  double NashConvOfTheFirstLegalAction() const {
    return 2 * tree_.Exploitability(Policy([](auto&, const uint8_t* mask, int64_t action) {
      return std::find(mask, mask + action + 1, 1) == mask + action ? 1.0F : 0.0F;
    }));
  }

 private:
  EnvSpec spec_;
  GameTree tree_;
};

struct Nodes {
  int64_t decisions = 0;
  int64_t ends = 0;
  int64_t longest = 0;
};

// Over all deals. A node of Leduc's first round is met once for each of the four public cards.
void Count(const Game& game, int64_t depth, Nodes& nodes) {
  Environment::Random random;
  ++nodes.decisions;
  nodes.longest = std::max(nodes.longest, depth);
  for (int64_t action = 0; action < 3; ++action) {
    const std::unique_ptr<Game> after = game.Clone();
    const absl::StatusOr<Environment::Outcome> outcome = after->Step(action, random);
    if (outcome.ok() && outcome->terminated) ++nodes.ends;
    if (outcome.ok() && !outcome->terminated) Count(*after, depth + 1, nodes);
  }
}

Nodes CountAll(Game&& game) {
  Nodes nodes;
  for (int64_t deal = 0; deal < game.deals(); ++deal) {
    game.Deal(deal);
    Count(game, 1, nodes);
  }
  EXPECT_EQ(nodes.longest, game.spec().longest_episode);
  return nodes;
}

TEST(Kuhn, HasItsKnownSizeAndExploitabilities) {
  const Nodes nodes = CountAll(Kuhn());
  EXPECT_EQ(nodes.decisions, 24);
  EXPECT_EQ(nodes.ends, 30);
  const Solved kuhn{Kuhn()};
  EXPECT_EQ(kuhn.states(), 12);
  EXPECT_NEAR(kuhn.NashConvOfUniformPlay(), 11.0 / 12, 1e-12);
  EXPECT_NEAR(kuhn.NashConvOfTheFirstLegalAction(), 2, 1e-12);
}

TEST(Kuhn, ItsEquilibriumCannotBeExploitedAndLosesAnEighteenth) {
  const Solved kuhn{Kuhn()};
  const std::vector<float> policy =
      kuhn.Policy([](const std::vector<float>& obs, auto*, int64_t action) {
        // In thirds, how often a jack, a queen and a king bet. The first player never opens.
        const bool faces_bet = obs[6] == 1 || obs[8] == 1;
        const std::array<float, 3> bets = faces_bet     ? std::array<float, 3>{0, 1, 3}
                                          : obs[1] == 1 ? std::array<float, 3>{1, 0, 3}
                                                        : std::array<float, 3>{0, 0, 0};
        const float bet = obs[2] * bets[0] + obs[3] * bets[1] + obs[4] * bets[2];
        return action == 1 ? bet : 3 - bet;
      });
  EXPECT_NEAR(kuhn.tree().Exploitability(policy), 0, 1e-12);
  EXPECT_NEAR(kuhn.tree().Value(policy), -1.0 / 18, 1e-12);
}

TEST(Leduc, HasItsKnownSizeAndExploitabilities) {
  const Nodes nodes = CountAll(Leduc());
  // Each of 30 pairs of hands has 6 decisions and 4 folds in the first round.
  EXPECT_EQ(nodes.decisions - 3 * 30 * 6, 3780);
  EXPECT_EQ(nodes.ends - 3 * 30 * 4, 5520);
  const Solved leduc{Leduc()};
  EXPECT_EQ(leduc.states(), 936);
  EXPECT_NEAR(leduc.NashConvOfUniformPlay(), 4.747222222222, 1e-11);
  EXPECT_NEAR(leduc.NashConvOfTheFirstLegalAction(), 2, 1e-12);
}

}  // namespace
}  // namespace rollpack
