// Peers and addresses that are wrong.

#include <fstream>
#include <future>

#include "rollpack/schema/files.h"
#include "tests/service/fixture.h"
#include "tests/service/raw_peer.h"

namespace rollpack {
namespace {

using absl::StatusCode;

TEST_F(ServerTest, AMalformedMessageAffectsOnlyItsSender) {
  Start({});
  const auto good = Join();
  uint64_t sequence = 0;
  const auto expect_refusal = [&](const std::string& words, auto misbehave) {
    const auto bad = Join();
    misbehave(*bad);
    EXPECT_TRUE(Fails(bad->Receive<Actions>(), words, StatusCode::kInternal));
    Step(*good, sequence++, 1);
  };
  expect_refusal("got sequence 4, expected 0", [](Client& bad) { Send(bad, 4, 1); });
  expect_refusal("group 2 was not granted", [](Client& bad) { bad.Send(Act{.group = 2}); });
  expect_refusal("observations: got 0", [](Client& bad) { bad.Send(Act{}); });
  expect_refusal("second Declare", [](Client& bad) { bad.Send(Declare{ByteSpec()}); });
  expect_refusal("does not send this", [](Client& bad) { bad.Send(Actions{}); });
  expect_refusal("no valid probabilities", [](Client& bad) { Send(bad, 0, 255); });
  expect_refusal("holds NaN", [](Client& bad) {
    Step(bad, 0, 1);
    Send(bad, 1, 1, NAN);
  });

  RawPeer raw(server_->address());
  raw.SendText("");
  EXPECT_THAT(raw.ReceiveRefusal(), testing::HasSubstr("not a rollpack message"));
  raw.SendText("GET / HTTP/1.1");
  EXPECT_THAT(raw.ReceiveRefusal(), testing::HasSubstr("not a rollpack message"));
  raw.Send(Hello{}, zmq::send_flags::sndmore);
  raw.Send(Hello{});
  EXPECT_EQ(raw.ReceiveRefusal(), "got 2 frames, expected 1");
  raw.Send(Act{});
  EXPECT_EQ(raw.ReceiveRefusal(), "no session; say Hello first");

  Step(*good, sequence, 1);
  const ServerStats stats = server_->stats();
  EXPECT_EQ(stats.actors, 1);
  EXPECT_EQ(stats.refused_messages, 11);
  EXPECT_EQ(stats.ledger.received, sequence);
}

TEST_F(ServerTest, AnActWithoutACreditIsRefused) {
  Start({});
  server_->SetWindowBudget(0);
  const auto client = Join();
  Send(*client, 0, 1);
  Send(*client, 1, 2);
  EXPECT_TRUE(
      Fails(client->Receive<Actions>(), "already has an Act in flight", StatusCode::kInternal));
}

TEST_F(ServerTest, APeerThatNeverReadsBlocksNobody) {
  Start({.address = "ipc://" + (folder_ / "socket").string()});
  const auto good = Join();
  RawPeer deaf(server_->address());
  for (int i = 0; i < 20'000; ++i) deaf.SendText("x");
  ASSERT_TRUE(Eventually([&] { return server_->stats().refused_messages == 20'000; }));
  EXPECT_EQ(Step(*good, 0, 1).sequence, 0);
}

TEST_F(ServerTest, AnActorWhoseSpecDiffersIsToldHow) {
  Start({});
  EXPECT_TRUE(Fails(RunActor({.address = server_->address()}, NewCorridor),
                    "field \"obs\": got uint8[8], expected uint8[]",
                    StatusCode::kFailedPrecondition));
}

TEST_F(ServerTest, ASilentPeerIsForgottenAndToldSo) {
  Start({.peer_timeout = std::chrono::milliseconds(500)});
  const auto busy = Join();  // Its client pings for it.
  RawPeer silent(server_->address());
  silent.Send(Hello{});
  silent.Send(Declare{ByteSpec()});
  ASSERT_TRUE(Eventually([&] { return server_->stats().actors == 2; }));
  ASSERT_TRUE(Eventually([&] { return server_->stats().actors == 1; }));
  silent.Send(Act{});
  EXPECT_THAT(silent.ReceiveRefusal(), testing::HasSubstr("no session"));
  EXPECT_EQ(Step(*busy, 0, 1).sequence, 0);
}

TEST_F(ServerTest, EachSessionGetsItsOwnSeed) {
  Start({});
  const std::array clients = {Connect(), Connect()};
  for (const auto& client : clients) client->Send(Hello{});
  EXPECT_NE(Must(clients[0]->Receive<Welcome>()).seed, Must(clients[1]->Receive<Welcome>()).seed);
}

TEST_F(ServerTest, AnActorMayStartFirstAndGivesUpIfNobodyComes) {
  const std::string address = "ipc://" + (folder_ / "socket").string();
  EXPECT_TRUE(
      Fails(RunActor({.address = address, .wait = std::chrono::milliseconds(100)}, NewCorridor),
            "for 0.1 s", StatusCode::kUnavailable));
  auto actor = std::async([&] { return RunActor({.address = address}, NewCorridor); });
  Start({.address = address, .env = NewCorridor()->spec()});
  Must(buffer_->Sample(1));
  server_->Stop();
  Must(actor.get());
}

TEST_F(ServerTest, AnAddressInUseIsNotTaken) {
  for (const std::string& address :
       {std::string("tcp://localhost:0"), "ipc://" + (folder_ / "s").string()}) {
    server_.reset();
    Start({.address = address});
    EXPECT_TRUE(Fails(Server::Listen({.address = server_->address()}), "already in use"));
    EXPECT_EQ(Step(*Join(), 0, 1).sequence, 0);
  }
}

TEST(Address, AFileAtAnIpcPathIsLeftAloneButADeadSocketIsReplaced) {
  const TempFolder folder;
  std::ofstream(folder / "notes") << "mine";
  EXPECT_TRUE(
      Fails(Server::Listen({.address = "ipc://" + (folder / "notes").string()}), "not a socket"));
  EXPECT_EQ(Must(ReadFile(folder / "notes")), "mine");
  for (int life = 0; life < 2; ++life) {
    EXPECT_TRUE(Server::Listen({.address = "ipc://" + (folder / "socket").string()}).ok());
  }
}

TEST(Address, MistakesAreNamed) {
  const auto listen = [](const std::string& address) {
    return Server::Listen({.address = address});
  };
  EXPECT_TRUE(Fails(listen("localhost:5555"), "expected ipc://PATH or tcp://HOST:PORT"));
  EXPECT_TRUE(Fails(listen("tcp://127.0.0.1"), "expected ipc://PATH or tcp://HOST:PORT"));
  EXPECT_TRUE(Fails(listen("tcp://127.0.0.1:70000"), "port from 0 to 65535"));
  EXPECT_TRUE(Fails(listen("ipc:///" + std::string(107, 'a')), "107 bytes at most"));
  EXPECT_TRUE(Fails(listen("tcp://0.0.0.0:0"), "--insecure"));
  EXPECT_TRUE(Fails(Client::Connect({"tcp://127.0.0.1:0"}), "port from 1"));
}

}  // namespace
}  // namespace rollpack
