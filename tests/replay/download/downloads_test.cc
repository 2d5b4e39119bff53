// Rows and priorities that come from a device.

#include <future>
#include <numeric>

#include "rollpack/prefetcher.h"
#include "tests/replay/steps.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

// Puts values on a device by copies that are queued on a stream, and never waited for.
class Producer {
 public:
  explicit Producer(const std::shared_ptr<Device>& device)
      : stream_(Must(device->CreateStream(Device::Priority::kNormal))),
        origin_{device, stream_.get()} {}
  ~Producer() { origin_.device->Synchronize(origin_.stream).IgnoreError(); }

  const Origin& origin() const { return origin_; }

  // `at` is an earlier array to overwrite, or null. New ones have only their values' alignment.
  template <typename T>
  DeviceArray Put(DType dtype, const std::vector<T>& values, const void* at = nullptr) {
    const int64_t bytes = values.size() * sizeof(T);
    if (at == nullptr) {
      at = kept_.emplace_back(Must(origin_.device->Allocate(bytes + sizeof(T)))).get() + sizeof(T);
    }
    std::byte* const host = kept_.emplace_back(Must(origin_.device->AllocateHost(bytes))).get();
    std::memcpy(host, values.data(), bytes);
    Must(origin_.device->Copy(const_cast<void*>(at), host, bytes, origin_.stream));
    return {at, std::ssize(values), dtype};
  }
  DeviceArray Put(const std::vector<int32_t>& values, const void* at = nullptr) {
    return Put(DType::kInt32, values, at);
  }

  // Adds rows of steps.h whose three fields all hold `values`.
  absl::StatusOr<FutureIds> Add(ReplayBuffer& buffer, const DeviceArray& values,
                                DeviceRows rows = {}) const {
    const std::array columns = {values, values, values};
    rows.count = values.size;
    rows.columns = columns;
    return buffer.AddFrom(origin_, rows, kNoWait);
  }

 private:
  OwnedStream stream_;
  Origin origin_;
  std::vector<Memory> kept_;
};

using DownloadsTest = OnEachDevice;
ROLLPACK_ON_EACH_DEVICE(DownloadsTest);

TEST_P(DownloadsTest, AnArrayMayBeOverwrittenAtOnceAndOrderIsKeptWithHostAdds) {
  Producer producer(device());
  const auto buffer = MakeBuffer({.capacity = 2000, .sampler = Fifo{}});
  const void* const reused = producer.Put({0, 0}).data;
  for (int32_t i = 0; i < 2000; i += 2) {
    if (i % 1500 == 0) {
      Must(Add(*buffer, {{i}, {i + 1}}));
    } else {
      Must(producer.Add(*buffer, producer.Put({i, i + 1}, reused)));
    }
  }
  Must(buffer->Flush());
  std::vector<int32_t> all(2000);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_THAT(SampleTags(*buffer, 2000), ElementsAreArray(all));
}

TEST_P(DownloadsTest, ManyFieldsOfOddSizesArriveWholeBesideHostOnes) {
  Producer producer(device());
  std::vector<Field> fields;
  std::vector<std::vector<uint8_t>> values;
  std::vector<DeviceArray> columns;
  for (int64_t i = 0; i < 40; ++i) {
    fields.push_back({"f" + std::to_string(i), {1 + 37 * i * i}, DType::kUint8});
    std::ranges::generate(values.emplace_back(3 * fields[i].bytes()), std::minstd_rand(i + 1));
    columns.push_back(
        i % 9 == 0 ? DeviceArray{values[i].data(), std::ssize(values[i]), DType::kUint8, false}
                   : producer.Put(DType::kUint8, values[i]));
  }
  const auto buffer =
      Must(ReplayBuffer::Create({.capacity = 3, .spec = Must(Spec::Create(fields))}));
  const FutureIds ids = Must(buffer->AddFrom(producer.origin(), {3, columns}));
  const Batch batch = Must(buffer->Get(Must(ids.get())));
  for (size_t i = 0; i < fields.size(); ++i) {
    EXPECT_EQ(ToVector(batch.block().values<uint8_t>(fields[i].name)), values[i]);
  }
}

TEST_P(DownloadsTest, WhereStreamsAndPrioritiesMayBeOnTheDeviceToo) {
  Producer producer(device());
  const auto buffer =
      MakeBuffer({.capacity = 8, .sampler = Prioritized{1, 1, 0}, .window = Rollout{2}});
  const FutureIds ids =
      Must(producer.Add(*buffer, producer.Put<double>(DType::kFloat64, {1, 2, 0.5, 3, 4}),
                        {.columns = {},
                         .streams = producer.Put({7, 8, 7, 7, 8}),
                         .priorities = producer.Put({0, 1, -1, 1, 1}),
                         .where = producer.Put<uint8_t>(DType::kBool, {1, 1, 0, 1, 1})}));
  EXPECT_THAT(Must(ids.get()), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(SampleTags(*buffer, 2), ElementsAre(2, 4, 2, 4));

  Must(buffer->UpdatePrioritiesFrom(producer.origin(), producer.Put({0, 1}),
                                    producer.Put<float>(DType::kFloat32, {5, 0})));
  Must(buffer->Flush());
  EXPECT_THAT(SampleTags(*buffer, 2), ElementsAre(1, 3, 1, 3));
}

TEST_P(DownloadsTest, ABadValueStoresNothingFailsTheNextCallOnceAndSplicesNoWindow) {
  Producer producer(device());
  const auto buffer = MakeBuffer({.capacity = 8, .sampler = Fifo{}, .window = Rollout{2}});
  Must(Add(*buffer, {{1}}));
  const FutureIds ids = Must(producer.Add(*buffer, producer.Put<float>(DType::kFloat32, {2.5})));
  const std::string said = "stored nothing: field \"obs\": int32 cannot hold the value 2.5";
  EXPECT_TRUE(Fails(ids.get(), said));
  EXPECT_TRUE(Fails(Add(*buffer, {{3}}), said));
  Must(Add(*buffer, {{3}, {4}}));
  EXPECT_THAT(SampleTags(*buffer, 1), ElementsAre(3, 4));
  EXPECT_EQ(buffer->stats().added, 3);
  EXPECT_EQ(buffer->stats().refused_calls, 1);
}

TEST_P(DownloadsTest, ABadPriorityChangesNoneAndFailsTheFlush) {
  Producer producer(device());
  const auto buffer = MakeBuffer({.capacity = 2, .sampler = Prioritized{1, 1, 0}});
  Must(Add(*buffer, {{1}, {2}}));
  Must(buffer->UpdatePrioritiesFrom(producer.origin(), producer.Put({0, 1}),
                                    producer.Put<float>(DType::kFloat32, {9, NAN})));
  EXPECT_TRUE(Fails(buffer->Flush(), "changed nothing: priorities: got nan"));
  EXPECT_EQ(Must(buffer->Sample(1)).probabilities()[0], 0.5);
}

TEST(Downloads, WhoeverWaitsForRefusedRowsIsTold) {
  Producer producer(std::make_shared<LateDevice>());
  const auto buffer = MakeBuffer({.capacity = 8});
  const DeviceArray bad = producer.Put<float>(DType::kFloat32, {0.5});
  Must(producer.Add(*buffer, bad));
  EXPECT_TRUE(Fails(buffer->Sample(1), "cannot hold"));
  Prefetcher batches(*buffer, 1, 1);
  Must(producer.Add(*buffer, bad));
  EXPECT_TRUE(Fails(batches.Next(), "cannot hold"));
  Must(producer.Add(*buffer, producer.Put({4})));
  EXPECT_THAT(Values(Must(batches.Next()).block()), ElementsAre(4));
}

TEST(Downloads, AnAddIsOneKernelWaitsForNothingAndTakesItsRoomAtOnce) {
  const auto device = std::make_shared<LateDevice>();
  Producer producer(device);
  const auto buffer = MakeBuffer({.capacity = 3, .sampler = Fifo{}});
  const DeviceArray values = producer.Put({1, 2});
  device->Stall();
  Must(producer.Add(*buffer, values));
  EXPECT_EQ(device->kernels(), 1);
  EXPECT_EQ(buffer->stats().arriving, 2);
  EXPECT_TRUE(absl::IsDeadlineExceeded(producer.Add(*buffer, values).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(buffer->Flush(kNoWait)));
  device->Resume();
  buffer->Close();
  EXPECT_THAT(SampleTags(*buffer, 3), ElementsAre(1, 2));
}

TEST(Downloads, AHostAddAndASampleDoNotWaitForPriorities) {
  const auto device = std::make_shared<LateDevice>();
  Producer producer(device);
  const auto buffer = MakeBuffer({.capacity = 2, .sampler = Prioritized{1, 1, 0}});
  Must(Add(*buffer, {{1}}));
  device->Stall();
  Must(buffer->UpdatePrioritiesFrom(producer.origin(), producer.Put({0}), producer.Put({3})));
  Must(Add(*buffer, {{2}}));
  EXPECT_EQ(Must(buffer->Sample(1)).probabilities()[0], 0.5);
  device->Resume();
  Must(buffer->Flush());
  EXPECT_NE(Must(buffer->Sample(1)).probabilities()[0], 0.5);
}

TEST(Downloads, NoRowsAreNoError) {
  Producer producer(Must(Device::Open("cpu")));
  const auto buffer = MakeBuffer({.capacity = 8});
  const FutureIds ids =
      Must(producer.Add(*buffer, {}, {.columns = {}, .where = producer.Put({1})}));
  EXPECT_THAT(Must(ids.get()), ElementsAre());
}

TEST(Downloads, RowsOnTheirWayCountTowardsTheLimitersMinimum) {
  const auto device = std::make_shared<LateDevice>();
  Producer producer(device);
  const auto buffer = MakeBuffer({.capacity = 64, .limiter = RateLimit{2, 4, 4}});
  const DeviceArray two = producer.Put({1, 2});
  device->Stall();
  for (int i = 0; i < 3; ++i) Must(producer.Add(*buffer, two));
  EXPECT_TRUE(absl::IsDeadlineExceeded(producer.Add(*buffer, two).status()));
  device->Resume();
}

TEST(Downloads, AQueueThatIsClosedMeanwhileDeliversEveryRowThatItAccepted) {
  for (int trial = 0; trial < 100; ++trial) {
    Producer producer(Must(Device::Open("cpu")));
    const auto buffer = MakeBuffer({.capacity = 100'000, .sampler = Fifo{}});
    auto accepted = std::async([&, one = producer.Put({1})] {
      int64_t rows = 0;
      while (producer.Add(*buffer, one).ok()) ++rows;
      return rows;
    });
    Must(buffer->Sample(1));
    buffer->Close();
    while (buffer->Sample(1000).ok()) continue;
    const int64_t delivered = buffer->stats().delivered;
    ASSERT_EQ(delivered, accepted.get());
  }
}

TEST(Downloads, ALargeAddDoesNotMakeSmallOnesPinAnew) {
  const auto device = std::make_shared<LateDevice>();
  Producer producer(device);
  const auto buffer = Must(ReplayBuffer::Create(
      {.capacity = 1, .spec = Must(Spec::Create({{"x", {1 << 20}, DType::kUint8}}))}));
  const std::vector<uint8_t> rows(129 << 20);
  for (const int64_t count : {129, 1, 1, 1}) {
    const DeviceArray column = {rows.data(), count << 20, DType::kUint8, false};
    Must(buffer->AddFrom(producer.origin(), {count, {&column, 1}}));
    Must(buffer->Flush());
  }
  EXPECT_EQ(device->pinnings(), 2);
}

TEST(Downloads, WrongSizesAreRefusedAtOnce) {
  Producer producer(Must(Device::Open("cpu")));
  const auto buffer = MakeBuffer({.capacity = 8});
  const DeviceArray two = producer.Put({1, 2});
  const DeviceArray three = producer.Put({1, 1, 1});
  const std::array columns = {two, three, two};
  EXPECT_TRUE(Fails(buffer->AddFrom(producer.origin(), {2, columns}), "got 3 values for 2 rows"));
  EXPECT_TRUE(Fails(producer.Add(*buffer, two, {.columns = {}, .where = three}), "where: got 3"));
  EXPECT_TRUE(Fails(producer.Add(*buffer, two, {.columns = {}, .streams = three}), "streams"));
  EXPECT_TRUE(Fails(buffer->UpdatePrioritiesFrom(producer.origin(), two, two), "not Prioritized"));
  Must(buffer->Flush());
  EXPECT_EQ(buffer->stats().added, 0);
}

}  // namespace
}  // namespace rollpack
