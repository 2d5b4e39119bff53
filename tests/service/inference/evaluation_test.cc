// Queries, and the evaluations that are made of them.

#include <future>

#include "tests/service/fixture.h"

namespace rollpack {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST_F(ServerTest, AQueryIsAnsweredAndLeavesTheTrajectoryAsItWas) {
  Start({});
  const auto client = Join();
  Step(*client, 0, 1);
  const Actions reply = Query(*client, 0, {8, 9});
  EXPECT_TRUE(reply.query);
  EXPECT_THAT(ToVector(reply.actions), ElementsAre(1, 1));
  Step(*client, 1, 2);
  const Batch batch = Must(buffer_->Sample(1));
  EXPECT_THAT(Values<uint8_t>(batch, "obs"), ElementsAre(1));
  EXPECT_THAT(Values<uint8_t>(batch, "next_obs"), ElementsAre(2));
  EXPECT_EQ(server_->stats().ledger.received, 1);
}

TEST_F(ServerTest, AStalledEvaluationStopsNoTrainingAndIsNeverRecorded) {
  Start({});
  const auto actor = Join();
  server_->Evaluate(1);
  const auto evaluator = Join({Must(actor->Receive<Evaluate>()).number});
  std::unique_lock stalled(frozen_->gate);
  auto answered = std::async([&] { Query(*evaluator, 0, {5}); });
  ASSERT_TRUE(Eventually([&] { return frozen_->calls == 1; }));
  for (uint8_t i = 0; i < 10; ++i) Step(*actor, i, i);
  stalled.unlock();
  answered.get();
  EXPECT_EQ(server_->stats().actors, 1);
  evaluator->Send(Report{{2.5}, {1}});
  EXPECT_THAT(AwaitReport().returns, ElementsAre(2.5));
  EXPECT_FALSE(server_->TakeReport());
  EXPECT_EQ(policy_->calls, 10);
  EXPECT_EQ(buffer_->stats().added, 9);
}

TEST_F(ServerTest, AnEvaluationWhoseActorLeavesGoesToAnother) {
  Start({});
  auto first = Join();
  server_->Evaluate(1);
  const Evaluate asked = Must(first->Receive<Evaluate>());
  const auto second = Join();
  first.reset();
  Join({Must(second->Receive<Evaluate>()).number});  // This one leaves in the middle.
  const auto third_try = Join({Must(second->Receive<Evaluate>()).number});
  const auto late = Connect();
  late->Send(Hello{asked.number});
  EXPECT_TRUE(absl::IsCancelled(late->Receive<Welcome>().status()));
  third_try->Send(Report{{5}, {1}});
  EXPECT_THAT(AwaitReport().returns, ElementsAre(5));
}

TEST_F(ServerTest, AnEvaluationThatAHungActorNeverBeginsGoesToAnother) {
  Start({.peer_timeout = std::chrono::milliseconds(800)});
  const auto hung = Join();
  server_->Evaluate(1);
  Must(hung->Receive<Evaluate>());
  const auto other = Join();
  const auto evaluator = Join({Must(other->Receive<Evaluate>()).number});
  EXPECT_TRUE(absl::IsDeadlineExceeded(hung->ReceiveAny(std::chrono::seconds(1)).status()));
  evaluator->Send(Report{{5}, {1}});
  EXPECT_THAT(AwaitReport().returns, ElementsAre(5));
}

TEST_F(ServerTest, OnlyTheLatestEvaluationsReportIsHeard) {
  Start({});
  const auto actor = Join();
  server_->Evaluate(1);
  const auto old = Join({Must(actor->Receive<Evaluate>()).number});
  server_->Evaluate(2);
  const auto evaluator = Join({Must(actor->Receive<Evaluate>()).number});
  old->Send(Report{{1, 1}, {1, 1}});
  EXPECT_TRUE(absl::IsCancelled(old->Receive<Goodbye>().status()));
  EXPECT_FALSE(server_->TakeReport());
  evaluator->Send(Report{{1}, {1}});
  EXPECT_TRUE(Fails(evaluator->Receive<Goodbye>(), "expected 2", absl::StatusCode::kInternal));
  Must(actor->Receive<Evaluate>());
  actor->Send(Report{{1, 1}, {1, 1}});
  EXPECT_TRUE(Fails(actor->Receive<Goodbye>(), "not asked for", absl::StatusCode::kInternal));
}

TEST_F(ServerTest, ARealActorPlaysJustTheEpisodesAskedForAfterRecordingHasStopped) {
  Start({.env = NewCorridor()->spec()});
  server_->StopRecording();
  auto actor = std::async([&] { return RunActor({.address = server_->address()}, NewCorridor); });
  for (const int64_t episodes : {1, 5}) {
    server_->Evaluate(episodes);
    const Report report = AwaitReport();
    EXPECT_THAT(report.returns, testing::AllOf(testing::SizeIs(episodes), Each(-7)));
    EXPECT_THAT(report.lengths, Each(7));
  }
  server_->Stop();
  Must(actor.get());
  EXPECT_EQ(server_->stats().ledger.received, 0);
}

}  // namespace
}  // namespace rollpack
