// Peers and addresses that are wrong.

#include <fstream>
#include <future>

#include "actors/actor.h"
#include "actors/registry.h"
#include "schema/files.h"
#include "tests/service/fixture.h"

namespace rollpack {
namespace {

using absl::StatusCode;

// A bare socket, for what Client would never do.
class RawPeer {
 public:
  explicit RawPeer(const std::string& address) {
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::rcvhwm, 1);
    socket_.connect(address);
  }

  void Send(const Message& message, zmq::send_flags flags = zmq::send_flags::none) {
    const std::span<const uint8_t> bytes = encoder_.Encode(message);
    socket_.send(zmq::buffer(bytes.data(), bytes.size()), flags);
  }
  void SendText(const std::string& text) { socket_.send(zmq::buffer(text)); }

  std::string ReceiveRefusal() {
    zmq::message_t frame;
    Must(socket_.recv(frame));
    return std::get<Refusal>(Must(Decoder().Decode({frame.data<uint8_t>(), frame.size()}))).text;
  }

 private:
  zmq::context_t context_;
  zmq::socket_t socket_{context_, zmq::socket_type::dealer};
  Encoder encoder_;
};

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
  expect_refusal("only a server", [](Client& bad) { bad.Send(Actions{}); });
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
  EXPECT_TRUE(Fails(RunActor({.address = server_->address()}),
                    "field \"obs\": got uint8[8], expected uint8[]",
                    StatusCode::kFailedPrecondition));
}

TEST_F(ServerTest, ASilentPeerIsForgottenAndToldSo) {
  Start({.peer_timeout = std::chrono::milliseconds(500)});
  const auto client = Join();
  ASSERT_TRUE(Eventually([&] { return server_->stats().actors == 0; }));
  Send(*client, 0, 1);
  EXPECT_TRUE(absl::IsAborted(client->Receive<Actions>().status()));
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
      Fails(RunActor({.address = address, .connect_timeout = std::chrono::milliseconds(100)}),
            "for 0.1 s", StatusCode::kUnavailable));
  auto actor = std::async([&] { return RunActor({.address = address}); });
  Start({.address = address, .env = Must(FindEnvironment("name = 'corridor'"))()->spec()});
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
  EXPECT_TRUE(
      Fails(Client::Connect("tcp://127.0.0.1:0", false, std::chrono::seconds(1)), "port from 1"));
}

}  // namespace
}  // namespace rollpack
