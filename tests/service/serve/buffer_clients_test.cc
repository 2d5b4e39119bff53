// Clients of the buffer, and messages that come twice.

#include <cstring>
#include <future>

#include "rollpack/service/latencies.h"
#include "rollpack/service/remote_buffer.h"
#include "tests/service/fixture.h"

namespace rollpack {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

constexpr std::chrono::seconds kLong(30);

Spec Numbers() { return Must(Spec::Create({{"n", {}, DType::kInt64}})); }

class BufferClientsTest : public testing::Test {
 protected:
  void Serve(std::unique_ptr<ReplayBuffer> buffer) {
    if (server_ != nullptr) server_->Stop(absl::OkStatus(), /*may_return=*/true);
    buffer_ = std::move(buffer);
    server_ = Must(Server::Listen({.address = endpoint_.address,
                                   .security = endpoint_.security,
                                   .has_policy = false,
                                   .shares_buffer = true}));
    server_->Start(*buffer_, nullptr);
  }

  void ServeQueue(int64_t capacity) {
    Serve(Must(ReplayBuffer::Create({.capacity = capacity, .spec = Numbers(), .sampler = Fifo{}})));
  }

  std::unique_ptr<Client> JoinAs(uint64_t id) {
    std::unique_ptr<Client> client = Must(Client::Connect(endpoint_));
    client->Send(Join{id});
    Must(client->Receive<Description>());
    return client;
  }

  static void Send(Client& client, uint64_t sequence, int64_t number) {
    zmq::message_t block(&number, sizeof(number));
    client.Send(Insert{sequence, Numbers(), 1}, &block);
  }

  static void Store(Client& client, uint64_t sequence, int64_t number) {
    Send(client, sequence, number);
    EXPECT_EQ(Must(client.Receive<Ack>()).refused, 0);
  }

  std::vector<int64_t> Drain() {
    return ToVector(Must(buffer_->Sample(buffer_->stats().size)).block().values<int64_t>("n"));
  }

  TempFolder folder_;
  Endpoint endpoint_ = {"ipc://" + (folder_ / "socket").string()};
  std::unique_ptr<ReplayBuffer> buffer_;
  std::unique_ptr<Server> server_;
};

TEST_F(BufferClientsTest, AnInsertThatComesAgainIsStoredOnceAlsoAfterARestore) {
  ServeQueue(9);
  Store(*JoinAs(1), 1, 10);
  auto client = JoinAs(1);
  Store(*client, 1, 10);
  Store(*client, 2, 20);
  Store(*client, 2, 20);
  Store(*JoinAs(2), 1, 11);
  Must(buffer_->Save(folder_ / "saved"));
  Store(*client, 3, 30);  // This is lost with the server.

  Serve(Must(ReplayBuffer::Load(folder_ / "saved")));
  client = JoinAs(1);
  Store(*client, 2, 20);
  client = JoinAs(1);
  Store(*client, 4, 40);
  EXPECT_THAT(Drain(), ElementsAre(10, 20, 11, 40));
}

TEST_F(BufferClientsTest, WritesThatComeAgainTakeNoCredits) {
  ServeQueue(99);
  auto client = JoinAs(1);
  for (int64_t i = 1; i <= kMaxWritesInFlight; ++i) Store(*client, i, i);
  client = JoinAs(1);
  server_->SetPaused(true);
  for (int64_t i = 1; i <= 2 * kMaxWritesInFlight; ++i) Send(*client, i, i);
  ASSERT_TRUE(Eventually([&] { return server_->stats().writes == kMaxWritesInFlight; }));
  server_->SetPaused(false);
  EXPECT_EQ(Must(client->Receive<Ack>()).sequence, 2 * kMaxWritesInFlight);
  EXPECT_EQ(buffer_->stats().added, 2 * kMaxWritesInFlight);
}

TEST_F(BufferClientsTest, AnAckThatMayWaitComesWithTheEighthWriteAPingOrTheEnd) {
  ServeQueue(99);
  const auto client = JoinAs(1);
  int64_t sent = 0;
  const auto store = [&](int64_t count) {
    for (const int64_t end = sent + count; sent < end;) {
      zmq::message_t block(&++sent, sizeof(sent));
      client->Send(Insert{static_cast<uint64_t>(sent), Numbers(), 1, {}, {}, true}, &block);
      ASSERT_TRUE(Eventually([&] { return buffer_->stats().added == sent; }));
    }
  };
  store(kMaxWritesInAnAck + 2);
  EXPECT_EQ(Must(client->Receive<Ack>()).sequence, kMaxWritesInAnAck);
  client->Send(Ping{});
  EXPECT_EQ(Must(client->Receive<Ack>()).sequence, sent);
  store(1);
  server_->Stop(absl::OkStatus(), /*may_return=*/true);
  EXPECT_EQ(Must(client->Receive<Ack>()).sequence, sent);
}

TEST_F(BufferClientsTest, AClientThatSaidGoodbyeLeavesNoReceipt) {
  ServeQueue(9);
  const auto client = JoinAs(1);
  Store(*client, 1, 10);
  client->Leave();
  ASSERT_TRUE(Eventually([&] { return server_->stats().clients == 0; }));
  Store(*JoinAs(1), 1, 20);
  EXPECT_THAT(Drain(), ElementsAre(10, 20));
}

TEST_F(BufferClientsTest, AGapOrTooMuchInFlightIsRefused) {
  ServeQueue(1);
  auto client = JoinAs(1);
  Store(*client, 1, 0);
  Send(*client, 3, 0);
  EXPECT_TRUE(Fails(client->Receive<Ack>(), "got sequence 3, expected 2", StatusCode::kInternal));
  client = JoinAs(1);
  for (int64_t i = 0; i <= kMaxWritesInFlight; ++i) Send(*client, 2 + i, 0);
  EXPECT_TRUE(Fails(client->Receive<Ack>(), "limit is 32 writes", StatusCode::kInternal));
  client = JoinAs(1);
  Drain();
  for (int64_t i = 0; i <= kMaxSamplesInFlight; ++i) client->Send(Sample{.size = 1});
  EXPECT_TRUE(Fails(client->Receive<Sampled>(), "limit is 16 Samples", StatusCode::kInternal));
}

TEST_F(BufferClientsTest, WritersAndAReaderPassAThousandRowsThroughASmallQueueUnderKeys) {
  constexpr int64_t kEach = 500;
  endpoint_.security.keys = folder_ / "keys";
  Must(GenerateKeys(endpoint_.security.keys));
  ServeQueue(8);
  const auto write = [&](int64_t first) {
    const auto remote = Must(RemoteBuffer::Connect(endpoint_));
    for (int64_t n = first; n < first + kEach; ++n) {
      Must(remote->Add(
          {0, Numbers(), 1},
          [&](std::byte* to, auto /*positions*/) { std::memcpy(to, &n, sizeof(n)); }, kLong));
    }
    Must(remote->Flush(kLong));
  };
  const std::array writers = {std::async(write, 0), std::async(write, kEach)};
  const auto reader = Must(RemoteBuffer::Connect(endpoint_));
  std::array<int64_t, 2> next = {0, kEach};
  for (int64_t left = 2 * kEach / 4; left > 0; --left) {
    Must(reader->Ask({.size = 4}, std::min<int64_t>(left, 3)));
    std::array<int64_t, 4> numbers{};
    std::memcpy(numbers.data(), Must(reader->Take({.size = 4}, kLong)).block.data(),
                sizeof(numbers));
    for (const int64_t n : numbers) EXPECT_EQ(n, next.at(n / kEach)++);
  }
  EXPECT_THAT(next, ElementsAre(kEach, 2 * kEach));
}

TEST_F(ServerTest, AnActThatComesAgainIsRecordedOnceAndAnsweredTheSame) {
  Start({});
  const auto client = Join();
  Step(*client, 0, 1);
  {
    const std::lock_guard stalled(policy_->gate);
    Send(*client, 1, 2);
    Send(*client, 1, 2);
    ASSERT_TRUE(Eventually([&] { return policy_->calls == 2; }));
  }
  EXPECT_EQ(Must(client->Receive<Actions>()).sequence, 1);
  EXPECT_EQ(Step(*client, 1, 2).sequence, 1);
  EXPECT_EQ(server_->stats().ledger.received, 1);
  EXPECT_EQ(buffer_->stats().added, 1);
  EXPECT_EQ(policy_->calls, 2);
}

TEST(Latencies, PercentilesAreWithinFivePercent) {
  Latencies latencies;
  for (int i = 1; i <= 1000; ++i) latencies.Add(std::chrono::microseconds(10 * i));
  EXPECT_NEAR(latencies.Percentile(0.5), 5000, 250);
  EXPECT_NEAR(latencies.Percentile(0.99), 9900, 495);
}

}  // namespace
}  // namespace rollpack
