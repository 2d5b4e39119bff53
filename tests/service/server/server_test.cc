#include <future>

#include "service/inference/draw.h"
#include "tests/service/fixture.h"

namespace rollpack {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST_F(ServerTest, AnswersWithPolicyBehaviourActionAndVersion) {
  Start({.address = "ipc://" + (folder_ / "socket").string()});
  const auto client = Join();
  const Actions reply = Step(*client, 0, 10);
  EXPECT_THAT(ToVector(reply.action_probs), ElementsAre(0.5, 0.5));
  EXPECT_THAT(ToVector(reply.sample_probs), ElementsAre(0, 1));
  EXPECT_THAT(ToVector(reply.actions), ElementsAre(1));
  EXPECT_EQ(reply.policy_version, FakePolicy::kVersion);
}

TEST_F(ServerTest, RecordsEachRewardWithItsActionAndTheTrueFinalObservation) {
  Start({.rollout = 3});
  const auto client = Join();
  Step(*client, 0, 9);
  Step(*client, 1, 10, 1);
  Step(*client, 2, 50, 2, 11);
  Step(*client, 3, 51, 4);
  const Batch batch = Must(buffer_->Sample(1));
  EXPECT_THAT(Values<uint8_t>(batch, "obs"), ElementsAre(9, 10, 50));
  EXPECT_THAT(Values<uint8_t>(batch, "next_obs"), ElementsAre(10, 11, 51));
  EXPECT_THAT(Values<float>(batch, "reward"), ElementsAre(1, 2, 4));
  EXPECT_THAT(Values<uint8_t>(batch, "truncated"), ElementsAre(0, 1, 0));
  EXPECT_THAT(Values<uint8_t>(batch, "terminated"), ElementsAre(0, 0, 0));
  EXPECT_THAT(Values<int64_t>(batch, "action"), ElementsAre(1, 1, 1));
  EXPECT_THAT(Values<float>(batch, "log_prob"), ElementsAre(0, 0, 0)) << "of the behaviour";
  EXPECT_THAT(Values<int64_t>(batch, "policy_version"), ElementsAre(7, 7, 7));
  const std::vector<Episode> episodes = server_->TakeEpisodes();
  ASSERT_EQ(episodes.size(), 1);
  EXPECT_EQ(episodes[0].total_reward, 3);
  EXPECT_EQ(episodes[0].length, 2);
}

TEST_F(ServerTest, BatchesWhatArrivedMeanwhileAndNeverWaitsForAnAbsentActor) {
  Start({});
  const std::array clients = {Join(), Join(), Join(), Join()};
  Step(*clients[1], 0, 0);
  Step(*clients[2], 0, 0);
  std::unique_lock stalled(policy_->gate);
  Send(*clients[0], 0, 1);
  ASSERT_TRUE(Eventually([&] { return policy_->calls == 3; }));
  Send(*clients[1], 1, 2);
  Send(*clients[2], 1, 3);
  ASSERT_TRUE(Eventually([&] { return server_->stats().ledger.stored == 2; }));
  stalled.unlock();
  for (int i = 0; i < 3; ++i) Must(clients[i]->Receive<Actions>());
  stalled.lock();
  EXPECT_THAT(policy_->batches.back(), testing::UnorderedElementsAre(2, 3));
}

TEST_F(ServerTest, ARestartedActorsStepsNeverJoinItsOldOnes) {
  Start({.rollout = 2});
  auto client = Join();
  Step(*client, 0, 1);
  Step(*client, 1, 2);
  client = Join();
  Step(*client, 0, 2);
  Step(*client, 1, 3);
  Step(*client, 2, 4);
  EXPECT_THAT(Values<uint8_t>(Must(buffer_->Sample(1)), "obs"), ElementsAre(2, 3));
  EXPECT_TRUE(Eventually([&] { return buffer_->stats().unfinished == 1; }));
}

TEST_F(ServerTest, AFullBufferHoldsTheActorBackAndLosesNothing) {
  Start({.capacity = 1});
  const auto client = Join();
  Step(*client, 0, 1);
  Step(*client, 1, 2);
  Send(*client, 2, 3);
  ASSERT_TRUE(Eventually([&] { return server_->stats().ledger.held == 1; }));
  Step(*Join(), 0, 9);  // The socket's owner is not waiting.
  EXPECT_EQ(policy_->calls, 3);
  EXPECT_THAT(Values<uint8_t>(Must(buffer_->Sample(1)), "obs"), ElementsAre(1));
  Must(client->Receive<Actions>());

  Send(*client, 3, 4);
  ASSERT_TRUE(Eventually([&] { return server_->stats().ledger.held == 1; }));
  server_->Stop();
  const ServerLedger ledger = server_->stats().ledger;
  EXPECT_EQ(ledger.received, 3);
  EXPECT_EQ(ledger.stored, 2);
  EXPECT_THAT(ledger.discarded, ElementsAre(Pair("stopped", 1)));
  EXPECT_TRUE(absl::IsCancelled(client->Receive<Actions>().status()));
}

TEST_F(ServerTest, TheWindowBudgetHoldsAnswersUntilItIsRaised) {
  Start({.peer_timeout = std::chrono::milliseconds(1000)});
  server_->SetWindowBudget(1);
  const auto client = Join();
  Step(*client, 0, 1);
  auto answered = std::async([&] { Step(*client, 1, 2); });
  // Longer than the timeout: pings keep the session alive on both sides.
  EXPECT_EQ(answered.wait_for(std::chrono::milliseconds(1500)), std::future_status::timeout);
  EXPECT_TRUE(Eventually([&] { return server_->stats().unanswered == 1; }));
  server_->SetWindowBudget(2);
  answered.get();
  EXPECT_EQ(server_->stats().unanswered, 0);
}

TEST_F(ServerTest, APolicysFailureReachesTheOwnerAndTheActors) {
  Start({});
  const auto client = Join();
  {
    const std::lock_guard lock(policy_->gate);
    policy_->failure = absl::InternalError("out of luck");
  }
  Send(*client, 0, 1);
  EXPECT_TRUE(Fails(client->Receive<Actions>(), "out of luck", absl::StatusCode::kUnavailable));
  EXPECT_TRUE(Fails(server_->health(), "out of luck", absl::StatusCode::kInternal));
}

TEST_F(ServerTest, RealActorsPlayWholeEpisodesAndEndWithTheRun) {
  Start({.rollout = 7, .env = NewCorridor()->spec()});
  auto first = std::async([&] { return RunActor({.address = server_->address()}, NewCorridor); });
  auto second = std::async([&] { return RunActor({.address = server_->address()}, NewCorridor); });
  for (int i = 0; i < 50 || server_->stats().actors < 2; ++i) {
    EXPECT_THAT(Values<uint8_t>(Must(buffer_->Sample(1)), "terminated"),
                ElementsAre(0, 0, 0, 0, 0, 0, 1));
  }
  server_->Stop();
  Must(first.get());
  Must(second.get());
}

TEST_F(ServerTest, WhilePausedItHoldsStepsAndLeavesTheBufferAlone) {
  Start({});
  const auto client = Join();
  Step(*client, 0, 1);
  server_->SetPaused(true);
  Send(*client, 1, 2);
  ASSERT_TRUE(Eventually([&] { return server_->stats().ledger.held == 1; }));
  Join();
  EXPECT_EQ(buffer_->stats().added, 0);
  server_->SetPaused(false);
  Must(client->Receive<Actions>());
  EXPECT_EQ(buffer_->stats().added, 1);
}

TEST(Draw, AGaussianActionHasItsDensity) {
  std::array<float, 2> action{};
  const std::array<float, 2> mean = {1, -1};
  const std::array<float, 2> log_std = {0, std::log(2.0F)};
  // Two standard deviations out in both: -2 - 2 - log 2 - log(2 pi).
  EXPECT_NEAR(Must(DrawGaussian(mean, log_std, [] { return 2; }, action)), -6.5310242, 1e-5);
  EXPECT_THAT(action, ElementsAre(3, testing::FloatEq(3)));
  EXPECT_FALSE(DrawGaussian(std::array{NAN, 0.0F}, log_std, [] { return 2; }, action));
}

TEST(Draw, NeverPicksAnIllegalActionAtEitherEndOfTheRange) {
  const std::vector<float> masked = {0, 0.3F, 0, 0.6999999F, 0};
  EXPECT_EQ(Must(Draw(masked, 0)).action, 1);
  EXPECT_EQ(Must(Draw(masked, 0.29)).action, 1);
  EXPECT_EQ(Must(Draw(masked, 0.31)).action, 3);
  EXPECT_EQ(Must(Draw(masked, 1)).action, 3);
  EXPECT_NEAR(Must(Draw(masked, 0)).log_prob, -1.2039728, 1e-6);
  for (const float bad : {0.0F, -1.0F, NAN, INFINITY})
    EXPECT_FALSE(Draw(std::array{bad, 0.0F}, 0.5));
}

}  // namespace
}  // namespace rollpack
