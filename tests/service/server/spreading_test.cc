// Actors that are spread over socket threads and over ranks.

#include "rollpack/service/policy_session.h"
#include "service/server/actor_balancer.h"
#include "service/transport/address.h"
#include "tests/service/fixture.h"

namespace rollpack {
namespace {

class SpreadingTest : public testing::Test {
 protected:
  static std::unique_ptr<Server> Listen(int64_t threads) {
    return Must(Server::Listen({.address = "tcp://127.0.0.1:0",
                                .envs = 2,
                                .peer_timeout = std::chrono::seconds(2),
                                .socket_threads = threads}));
  }
  static PolicySession JoinAt(const Server& server, bool follows_redirects = true) {
    PolicySession session =
        Must(PolicySession::Open({server.address()}, {.follows_redirects = follows_redirects}));
    Must(session.Declare(ByteSpec()));
    return session;
  }
};

TEST_F(SpreadingTest, EachSocketThreadServesItsShareFromOnePolicyIntoOneBuffer) {
  for (const int64_t quick_rows : {0, 64}) {
    FakePolicy policy(ByteSpec());
    policy.quick_rows = quick_rows;
    const auto buffer =
        Must(ReplayBuffer::Create({.capacity = 1000, .spec = Must(RecordedSpec(ByteSpec()))}));
    const auto server = Listen(3);
    server->Start(*buffer, &policy);
    std::vector<PolicySession> actors;
    actors.reserve(6);
    for (int i = 0; i < 6; ++i) actors.push_back(JoinAt(*server));
    EXPECT_THAT(server->stats().actors_by_thread, testing::ElementsAre(2, 2, 2));
    const uint8_t zero = 0;
    const float reward = 1;
    for (uint64_t sequence = 0; sequence <= 50; ++sequence) {
      const size_t steps = sequence == 0 ? 0 : 1;
      for (PolicySession& actor : actors)
        actor.client->Send(
            Act{0, sequence, {&zero, 1}, {&reward, steps}, {&zero, steps}, {&zero, steps}});
      for (PolicySession& actor : actors)
        EXPECT_EQ(Must(actor.client->Receive<Actions>()).sequence, sequence);
    }
    EXPECT_EQ(server->stats().ledger.stored, 300);
    EXPECT_EQ(buffer->stats().size, 300);
  }
}

TEST_F(SpreadingTest, AnActorThatKnowsNoRedirectsIsServedWhereItConnected) {
  const auto first = Listen(2);
  const auto second = Listen(2);
  first->SetRanks({{first->address(), {}}, {second->address(), {}}}, 0);
  const std::array old = {JoinAt(*first, false), JoinAt(*first, false), JoinAt(*first, false)};
  EXPECT_THAT(first->stats().actors_by_thread, testing::ElementsAre(3, 0));
  const std::array recent = {JoinAt(*first), JoinAt(*first)};
  EXPECT_THAT(second->stats().actors_by_thread, testing::ElementsAre(1, 1));
}

TEST_F(SpreadingTest, AnActorMovesToTheFirstThreadWhenThatHasNoneToEvaluate) {
  const auto server = Listen(2);
  PolicySession leaves = JoinAt(*server);
  PolicySession stays = JoinAt(*server);
  leaves.client->Leave();
  EXPECT_TRUE(absl::IsAborted(stays.client->ReceiveAny(std::chrono::seconds(30)).status()));
  stays = JoinAt(*server);
  EXPECT_THAT(server->stats().actors_by_thread, testing::ElementsAre(1, 0));
}

TEST(ActorBalancer, CountsAnActorOnceOnItsWayAndOnceItHasArrived) {
  ActorBalancer balancer;
  balancer.Resize(2);
  EXPECT_EQ(balancer.Choose(), 0);
  EXPECT_EQ(balancer.Choose(), 1);
  balancer.SetLoad(1, {1, 1});
  EXPECT_EQ(balancer.Choose(), 0);
  EXPECT_EQ(balancer.Choose(), 1);
  balancer.SetLoad(0, {2, 2});
  balancer.SetLoad(1, {1, 2});
  EXPECT_FALSE(balancer.IsOverloaded(0));
  balancer.SetLoad(1, {0, 2});
  EXPECT_TRUE(balancer.IsOverloaded(0));
  EXPECT_FALSE(balancer.IsOverloaded(1));
}

TEST(Redirect, AHostThatMeansAnyIsTheSenders) {
  EXPECT_EQ(AsSeenFrom("tcp://node7:5555", "tcp://0.0.0.0:41000"), "tcp://node7:41000");
  EXPECT_EQ(AsSeenFrom("tcp://[fd00::1]:5555", "tcp://[::]:41000"), "tcp://[fd00::1]:41000");
  EXPECT_EQ(AsSeenFrom("tcp://node7:5555", "tcp://10.0.0.8:41000"), "tcp://10.0.0.8:41000");
}

}  // namespace
}  // namespace rollpack
