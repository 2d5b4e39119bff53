#include "learner/search/game_planner.h"

#include "learner/kernels/search_games.h"
#include "rollpack/games/game_spec.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

template <BoardGame Game>
class GamePlanner final : public Planner {
 public:
  explicit GamePlanner(const GameSearchOptions& options) : options_(options) {}

  Spec extra_fields() const override {
    return *Spec::Create({{kActionWeights, {Game::kActions}}, {kSearchValue}});
  }

  absl::StatusOr<ComputeStream::Work> Plan(const Arguments& given) const override {
    const auto rows = static_cast<int32_t>(given.request.rows());
    TreeOptions shape = {1, Game::kActions, options_.simulations, options_.considered,
                         options_.value_scale};
    const int64_t position_bytes = (options_.simulations + 1) * int64_t{sizeof(Game)};
    ASSIGN_OR_RETURN(const Block outputs, given.launcher.Allocate({given.module.output()}, rows));
    ASSIGN_OR_RETURN(const Block memory,
                     given.launcher.Allocate({{"trees", {Trees::BytesFor(shape)}, DType::kUint8},
                                              {"positions", {position_bytes}, DType::kUint8}},
                                             rows));
    ASSIGN_OR_RETURN(const Block leaves,
                     given.launcher.Zeros({given.module.input(),
                                           {"masks", {Game::kActions}, DType::kBool},
                                           {"rewards"},
                                           {"discounts"},
                                           {"noise", {Game::kActions}},
                                           {"calls", {}, DType::kInt64}},
                                          rows));
    shape.trees = rows;
    auto* const noise = ArrayOf<float>(leaves, "noise");
    const Trees trees(shape, ArrayOf<std::byte>(memory, "trees"), noise);
    const Transitions transitions = {ArrayOf<float>(leaves, "rewards"),
                                     ArrayOf<float>(leaves, "discounts")};
    auto* const masks = ArrayOf<bool>(leaves, "masks");
    const DrawGumbelNoise draw = {rows, Game::kActions, given.seed + rows,
                                  ArrayOf<uint64_t>(leaves, "calls"), noise};
    PlayLeaves<Game> play = {trees,
                             0,
                             options_.gamma,
                             ArrayOf<bool>(given.request, fields::kObs),
                             ArrayOf<Game>(memory, "positions"),
                             ArrayOf<bool>(leaves, fields::kObs),
                             masks,
                             transitions};
    constexpr int32_t kWidth = Game::kActions + 1;
    ExpandNodes expand = {trees,
                          0,
                          {FloatsOf(outputs), kWidth, FloatsOf(outputs) + Game::kActions, kWidth,
                           masks, /*values_need_tanh=*/true},
                          transitions};
    const FinishTrees finish = {
        trees,
        {nullptr, FloatsOf(given.choices), ArrayOf<float>(given.reply, kActionWeights),
         ArrayOf<float>(given.reply, kSearchValue), nullptr}};
    return [=, kept = memory, forward = Module::ForwardArguments{leaves, outputs}]() mutable {
      const Launcher& launcher = given.launcher;
      const int64_t teams = Launcher::TeamsFor(rows);
      if (!given.deterministic) RETURN_IF_ERROR(launcher.Launch(draw, teams));
      for (int32_t node = 0; node <= shape.simulations; ++node) {
        play.node = expand.node = node;
        RETURN_IF_ERROR(launcher.Launch(play, teams));
        RETURN_IF_ERROR(given.module.Forward(forward));
        RETURN_IF_ERROR(launcher.Launch(expand, teams));
      }
      return launcher.Launch(finish, teams);
    };
  }

 private:
  const GameSearchOptions options_;
};

}  // namespace

std::vector<std::string> BoardGameNames() {
#define NAME_OF_GAME(Game) Game::kName,
  return {ROLLPACK_BOARD_GAMES(NAME_OF_GAME)};
}

std::shared_ptr<const Planner> CreateGamePlanner(const std::string& name, const EnvSpec& env,
                                                 const GameSearchOptions& options) {
  // NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define PLAN_IF_NAMED(Game)                             \
  if (name == Game::kName && env == SpecOfGame<Game>()) \
    return std::make_shared<GamePlanner<Game>>(options);
  // NOLINTEND(bugprone-macro-parentheses)
  ROLLPACK_BOARD_GAMES(PLAN_IF_NAMED)
  return nullptr;
}

}  // namespace rollpack
