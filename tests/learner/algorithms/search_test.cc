// The search learner. tests/python/games compares the search itself with mctx's.

#include "learner/algorithms/search.h"

#include <dlfcn.h>

#include "rollpack/games/all_games.h"
#include "rollpack/games/game_spec.h"
#include "tests/learner/fixture.h"

namespace rollpack {
namespace {

class SearchTest : public LearnerTest {
 protected:
  template <typename Game>
  std::unique_ptr<Learner> NewSearch(int simulations, double epsilon = 0) {
    env_ = SpecOfGame<Game>();
    return NewLearner({"learner.algorithm=search", absl::StrCat("env.name=", Game::kName),
                       absl::StrCat("search.simulations=", simulations),
                       absl::StrCat("search.epsilon=", epsilon), "search.value_scale=1",
                       "search.capacity=1000", "search.min_size=10", "eval.deterministic=true"});
  }

  // Asks about the position after these moves, in each of kEnvs rows.
  template <typename Game>
  static Policy::Reply After(Policy& policy, std::initializer_list<int32_t> moves) {
    Game game = {};
    for (const int32_t move : moves) game.Play(move);
    const Block& request = policy.Request(kEnvs);
    for (int64_t row = 0; row < kEnvs; ++row) {
      game.Observe(&request.values<bool>("obs")[row * kObservationSize<Game>]);
      for (int32_t a = 0; a < Game::kActions; ++a)
        request.values<bool>("action_mask")[row * Game::kActions + a] = game.IsLegal(a);
    }
    return Must(policy.Answer(kEnvs));
  }

  static std::vector<int64_t> Chosen(const Policy::Reply& reply, int64_t actions) {
    std::vector<int64_t> chosen;
    for (int64_t row = 0; row < kEnvs; ++row) {
      const std::span<const float> own = reply.action_probs.subspan(row * actions, actions);
      chosen.push_back(std::ranges::find(own, 1) - own.begin());
    }
    return chosen;
  }
  static float ValueOf(const Policy::Reply& reply) {
    return *reinterpret_cast<const float*>(reply.extras[1][0]);
  }
};
INSTANTIATE_TEST_SUITE_P(Devices, SearchTest, testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(SearchTest, AnUntrainedSearchWinsAtOnceAndBlocksALoss) {
  const auto learner = NewSearch<ConnectFour>(200);
  Must(learner->Publish(0));
  const Policy::Reply wins = After<ConnectFour>(learner->policy(), {3, 0, 3, 0, 3, 0});
  EXPECT_THAT(Chosen(wins, 7), testing::Each(3));
  EXPECT_NEAR(ValueOf(wins), 1, 1e-3);
  EXPECT_THAT(Chosen(After<ConnectFour>(learner->policy(), {5, 0, 5, 1, 5}), 7), testing::Each(5));
}

TEST_P(SearchTest, ASearchSeesALostPositionAndKeepsToLegalMoves) {
  const auto learner = NewSearch<TicTacToe>(100, /*epsilon=*/0.4);
  Must(learner->Publish(0));
  // X has 0, 2 and 4, and so threatens both 6 and 8. O has 1 and 3.
  const Policy::Reply lost = After<TicTacToe>(learner->policy(), {0, 1, 2, 3, 4});
  EXPECT_LT(ValueOf(lost), -0.7);
  EXPECT_THAT(Chosen(lost, 9), testing::Each(testing::Ge(5)));
  const std::vector<float> behaviour = ToVector(lost.sample_probs.first(9));
  EXPECT_THAT(behaviour, testing::UnorderedElementsAre(
                             0, 0, 0, 0, 0, testing::FloatEq(0.1F), testing::FloatEq(0.1F),
                             testing::FloatEq(0.1F), testing::FloatEq(0.7F)));
}

TEST_P(SearchTest, NoiseDiffersByRowAndByCallUnlessTheSearchIsDeterministic) {
  const auto learner = NewSearch<TicTacToe>(1);
  Must(learner->Publish(0));
  Must(learner->Freeze(0));
  const std::vector<int64_t> first = Chosen(After<TicTacToe>(learner->policy(), {}), 9);
  EXPECT_THAT(first, testing::Not(testing::Each(first[0])));
  EXPECT_NE(Chosen(After<TicTacToe>(learner->policy(), {}), 9), first);
  const std::vector<int64_t> fixed = Chosen(After<TicTacToe>(*learner->frozen_policy(), {}), 9);
  EXPECT_THAT(fixed, testing::Each(fixed[0]));
}

using SearchWaitsTest = SearchTest;
INSTANTIATE_TEST_SUITE_P(Devices, SearchWaitsTest, testing::Values("cuda"),
                         [](const auto& device) { return device.param; });

TEST_P(SearchWaitsTest, AMoveTakesOneWaitOneGraphAndOneCopyEachWay) {
  const auto count =
      reinterpret_cast<int64_t (*)(const char*)>(dlsym(RTLD_DEFAULT, "StandInCount"));
  if (count == nullptr) GTEST_SKIP() << "only the stand-in counts waits";
  const auto learner = NewSearch<ConnectFour>(64);
  for (const char* key : {"host_waits", "graph_launches", "h2d_copies", "d2h_copies"}) {
    Must(learner->Publish(0));  // The move includes taking new weights.
    const int64_t before = count(key);
    After<ConnectFour>(learner->policy(), {3});
    EXPECT_EQ(count(key) - before, 1) << key;
  }
}

// One game of three moves and a step of padding, in which the first player wins. The network's
// outputs are all 0. With a lambda of 1/2, the targets from the last move back are 1,
// -(0.6 + 1) / 2 = -0.8, and -(-0.2 - 0.8) / 2 = 0.5.
TEST(SearchLoss, TargetsMixTheOutcomeWithTheSearchsValuesAndStopAtARandomMove) {
  using List = std::vector<float>;
  const auto differentiate = [](float second_log_prob, List& terms) {
    const PackedEpisode game = {0, 3};
    const std::array<bool, 8> mask = {true, true, true, true, true, false};
    List gradient(9, NAN);
    SearchLoss{1,
               0.5,
               2,
               1,
               4,
               {0, 1},
               &game,
               List{0, second_log_prob, 0, NAN}.data(),
               List{0, 0, 1, NAN}.data(),
               List{0.1, -0.2, 0.6, NAN}.data(),
               {mask.data(), 2},
               List{0.8, 0.2, 0.5, 0.5, 1, 0, NAN, NAN}.data(),
               List(9).data(),
               gradient.data(),
               terms.data()}(Team());
    for (float& value : gradient) value *= 3;
    return gradient;
  };
  List terms(3);
  const auto near = [](const List& expected) {
    return testing::Pointwise(testing::FloatNear(1e-5), expected);
  };
  EXPECT_THAT(differentiate(-0.1F, terms), near({-0.3, 0.3, -1, 0, 0, 1.6, 0, 0, -2}));
  const float two_coins = 2 * std::log(2.0F) / 3;
  EXPECT_THAT(terms, near({two_coins, (0.25 + 0.64 + 1) / 6, two_coins}));
  EXPECT_THAT(differentiate(-3, terms), near({-0.3, 0.3, -0.4, 0, 0, 0.4, 0, 0, -2}));
}

}  // namespace
}  // namespace rollpack
