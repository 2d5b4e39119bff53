// The two shortcuts of a round trip: the local socket, and answers on the socket thread.

#include "service/transport/local_socket.h"
#include "tests/service/fixture.h"

namespace rollpack {
namespace {

class ShortcutTest : public ServerTest {
 protected:
  void StartOnIpc(const EnvSpec& env = ByteSpec()) {
    Start({.address = "ipc://" + (folder_ / "socket").string(), .env = env});
  }

  // Joins, and keeps the server's Accept.
  std::unique_ptr<Client> JoinWith(const EnvSpec& env = ByteSpec()) {
    std::unique_ptr<Client> client = Connect();
    client->Send(Hello{});
    Must(client->Receive<Welcome>());
    client->Send(Declare{env});
    accept_ = Must(client->Receive<Accept>());
    return client;
  }

  Accept accept_;
};

TEST_F(ShortcutTest, OnlyAServerOnAnIpcAddressOffersItsLocalSocket) {
  Start({});
  JoinWith();
  EXPECT_EQ(accept_.local_socket, "");
}

TEST_F(ShortcutTest, AnActWithTheSessionsTokenIsAnsweredOnTheLocalSocket) {
  StartOnIpc();
  const std::unique_ptr<Client> client = JoinWith();
  const std::unique_ptr<LocalSocket> local = LocalSocket::Connect(accept_.local_socket);
  Encoder encoder;
  const auto send = [&](uint64_t token, uint8_t obs) {
    ASSERT_TRUE(local->Send(token, encoder.Encode(Act{.observations = {&obs, 1}}), {}));
  };
  send(accept_.local_token + 2, 8);
  send(accept_.local_token, 9);
  std::optional<LocalSocket::Datagram> reply;
  ASSERT_TRUE(Eventually([&] { return (reply = local->Receive()).has_value(); }));
  Decoder decoder;
  EXPECT_THAT(ToVector(std::get<Actions>(Must(decoder.Decode(reply->message))).actions),
              testing::ElementsAre(1));
  {
    const std::lock_guard lock(policy_->gate);
    EXPECT_THAT(policy_->batches, testing::ElementsAre(testing::ElementsAre(9)));
  }

  ASSERT_TRUE(local->Send(accept_.local_token, encoder.Encode(Hello{}), {}));
  EXPECT_TRUE(Fails(client->ReceiveAny(), "takes only Acts", absl::StatusCode::kInternal));
}

// A query of one row fits the local socket, and a query of two rows does not.
TEST_F(ShortcutTest, SmallAndLargeMessagesOfOneSessionStayInOrder) {
  constexpr int64_t kRowBytes = LocalSocket::kMaxMessageBytes * 2 / 3;
  const EnvSpec env = {Must(Spec::Create({{"obs", {kRowBytes}, DType::kUint8}})), 2};
  StartOnIpc(env);
  const std::unique_ptr<Client> client = JoinWith(env);
  for (uint64_t sequence = 0; sequence < 200; ++sequence) {
    const size_t rows = 1 + sequence % 3 / 2;
    const Actions reply = Query(*client, sequence, std::vector<uint8_t>(rows * kRowBytes));
    ASSERT_EQ(reply.sequence, sequence);
    ASSERT_EQ(reply.actions.size(), rows);
  }
}

TEST_F(ShortcutTest, StepsOnTheLocalSocketAreRecordedUntilTheServerSaysGoodbye) {
  StartOnIpc();
  const std::unique_ptr<Client> client = JoinWith();
  for (uint8_t sequence = 0; sequence < 4; ++sequence)
    Step(*client, sequence, 10 + sequence, sequence);
  EXPECT_THAT(Values<float>(Must(buffer_->Sample(3)), "reward"), testing::ElementsAre(1, 2, 3));
  std::jthread stopper([&] { server_->Stop(); });
  EXPECT_TRUE(absl::IsCancelled(client->ReceiveAny().status()));
}

TEST_F(ShortcutTest, OnlyQuickRequestsSkipThePolicysThreadAndTheirFailureStopsTheServer) {
  Start({});
  const std::unique_ptr<Client> client = Join();
  policy_->quick_rows = 1;
  Query(*client, 0, {1, 2});
  Query(*client, 1, {1});
  Query(*client, 2, {1, 2});
  {
    const std::lock_guard lock(policy_->gate);
    EXPECT_NE(policy_->threads[1], policy_->threads[0]);
    EXPECT_EQ(policy_->threads[2], policy_->threads[0]);
    policy_->failure = absl::InternalError("it broke");
  }
  EXPECT_GT(server_->stats().quick_inference_seconds, 0);
  Send(*client, 0, 1);
  EXPECT_TRUE(Fails(client->ReceiveAny(), "it broke", absl::StatusCode::kUnavailable));
}

}  // namespace
}  // namespace rollpack
