// A server with a hand-made policy, and peers that say exactly what a test tells them to.
#ifndef ROLLPACK_TESTS_SERVICE_FIXTURE_H_
#define ROLLPACK_TESTS_SERVICE_FIXTURE_H_

#include <atomic>
#include <mutex>

#include "actors/envs/corridor.h"
#include "rollpack/actor.h"
#include "rollpack/service/client.h"
#include "rollpack/service/recorded_spec.h"
#include "rollpack/service/server.h"
#include "tests/support/checks.h"

namespace rollpack {

// Its policy is uniform, and its behaviour always takes action 1.
class FakePolicy final : public Policy {
 public:
  static constexpr int64_t kRows = 64;
  static constexpr int64_t kVersion = 7;

  explicit FakePolicy(const EnvSpec& env)
      : request_(Must(Block::Create(Must(Spec::Create({env.observation[0]})), kRows,
                                    Must(Device::Open("cpu"))))) {
    for (int64_t row = 0; row < kRows; ++row) behaviour_[2 * row + 1] = 1;
  }

  int64_t max_rows() const override { return kRows; }
  int64_t max_quick_rows() const override { return quick_rows; }
  const Block& Request(int64_t /*rows*/) override { return request_; }
  absl::StatusOr<Reply> Answer(int64_t rows) override {
    ++calls;
    const std::lock_guard lock(gate);
    batches.push_back(ToVector(request_.values<uint8_t>("obs").first(rows)));
    threads.push_back(std::this_thread::get_id());
    if (!failure.ok()) return failure;
    for (int64_t row = 0; row < rows; ++row)
      behaviour_[2 * row] = batches.back()[row] == 255 ? NAN : 0;
    return Reply{policy_, behaviour_, kVersion};
  }

  std::atomic<int> calls = 0;
  std::atomic<int64_t> quick_rows = 0;
  std::mutex gate;  // Guards the three below. Holding it stalls the policy.
  std::vector<std::vector<uint8_t>> batches;
  std::vector<std::thread::id> threads;  // That answered each batch.
  absl::Status failure;

 private:
  Block request_;
  std::vector<float> policy_ = std::vector<float>(2 * kRows, 0.5);
  std::vector<float> behaviour_ = std::vector<float>(2 * kRows, 0);
};

inline std::unique_ptr<Environment> NewCorridor() { return std::make_unique<Corridor>(8); }

inline EnvSpec ByteSpec() { return {Must(Spec::Create({{"obs", {}, DType::kUint8}})), 2}; }

// Actors have two groups of one environment, whose observation is one byte.
class ServerTest : public testing::Test {
 protected:
  struct Setup {
    int64_t capacity = 64;
    int64_t rollout = 1;
    std::chrono::milliseconds peer_timeout = std::chrono::seconds(30);
    std::string address = "tcp://127.0.0.1:0";
    EnvSpec env = ByteSpec();
  };

  void Start(const Setup& setup) {
    policy_ = std::make_unique<FakePolicy>(setup.env);
    buffer_ = Must(ReplayBuffer::Create({.capacity = setup.capacity,
                                         .spec = Must(RecordedSpec(setup.env)),
                                         .sampler = Fifo{},
                                         .window = Rollout{setup.rollout}}));
    server_ = Must(Server::Listen({.address = setup.address,
                                   .env = "name = 'corridor'",
                                   .envs = 2,
                                   .spec = setup.env,
                                   .peer_timeout = setup.peer_timeout}));
    frozen_ = std::make_unique<FakePolicy>(setup.env);
    server_->Start(*buffer_, policy_.get());
    Must(server_->StartEvaluator(*frozen_));
  }

  std::unique_ptr<Client> Connect() { return Must(Client::Connect({server_->address()})); }

  std::unique_ptr<Client> Join(const Hello& hello = {}) {
    std::unique_ptr<Client> client = Connect();
    client->Send(hello);
    Must(client->Receive<Welcome>());
    client->Send(Declare{ByteSpec()});
    Must(client->Receive<Accept>());
    return client;
  }

  // Sends group 0's Act. A `final` observation truncates the episode.
  static void Send(Client& client, uint64_t sequence, uint8_t obs, float reward = 0,
                   std::optional<uint8_t> final = {}) {
    const size_t steps = sequence == 0 ? 0 : 1;
    const uint8_t terminated = 0;
    const uint8_t truncated = final ? 1 : 0;
    const uint8_t last = final.value_or(0);
    client.Send(Act{0,
                    sequence,
                    {&obs, 1},
                    {&reward, steps},
                    {&terminated, steps},
                    {&truncated, steps},
                    {&last, truncated}});
  }

  static Actions Step(Client& client, uint64_t sequence, uint8_t obs, float reward = 0,
                      std::optional<uint8_t> final = {}) {
    Send(client, sequence, obs, reward, final);
    return Must(client.Receive<Actions>());
  }

  static Actions Query(Client& client, uint64_t sequence, const std::vector<uint8_t>& rows) {
    client.Send(Act{.sequence = sequence, .observations = rows, .query = true});
    return Must(client.Receive<Actions>());
  }

  Report AwaitReport() {
    std::optional<Report> report;
    Eventually([&] { return (report = server_->TakeReport()).has_value(); });
    return Must(report);
  }

  template <typename T>
  static std::vector<T> Values(const Batch& batch, const char* field) {
    return ToVector(batch.block().values<T>(field));
  }

  TempFolder folder_;
  std::unique_ptr<FakePolicy> policy_;
  std::unique_ptr<FakePolicy> frozen_;
  std::unique_ptr<ReplayBuffer> buffer_;
  std::unique_ptr<Server> server_;
};

}  // namespace rollpack

#endif  // ROLLPACK_TESTS_SERVICE_FIXTURE_H_
