// Every route against the CPU's own gather, which property_test.cc checks against the model.

#include <cstring>
#include <random>

#include "replay/encoding/bits.h"
#include "tests/replay/steps.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

using testing::ElementsAre;
using Call = LateDevice::Fault::Call;

constexpr std::array kRoutes = {Route::kStaged, Route::kMapped, Route::kResident};
constexpr std::array<SamplerOptions, 3> kRouteSamplers = {Uniform{}, Fifo{}, Prioritized{}};
constexpr std::array<WindowOptions, 4> kRouteWindows = {std::monostate{}, Rollout{3}, NStep{3, 0.9},
                                                        Sequence{4, 2}};

// Does the same random things to a buffer on the CPU and to one on a device. Nothing waits for the
// device until the end, so adds overtake whatever is not protected from them.
class Twins {
 public:
  Twins(ReplayOptions options, uint64_t seed)
      : random_(seed), stream_(Must(options.device->CreateStream(Device::Priority::kNormal))) {
    options.capacity = 28 + Below(8);
    options.seed = seed;
    options.spec = RandomSpec();
    options_ = options;
    tested_ = Must(ReplayBuffer::Create(options));
    options.device = nullptr;
    options.route = Route::kAuto;
    reference_ = Must(ReplayBuffer::Create(options));
  }

  void Step() {
    const int64_t choice = Below(100);
    if (choice < 60) return AddRows();
    if (choice < 90) {
      const int64_t size = 1 + Below(4);
      return Keep(reference_->Sample(size, nullptr, kNoWait),
                  tested_->Sample(size, stream_.get(), kNoWait));
    }
    if (choice < 98) return Keep(reference_->Get(ids_), tested_->Get(ids_, stream_.get()));
    const TempFolder folder;
    Must(tested_->Save(folder / "buffer"));
    tested_ = Must(ReplayBuffer::Load(folder / "buffer", options_.device, options_.route));
    reference_ = Must(ReplayBuffer::Load(folder / "buffer"));
  }

  void Compare() {
    Must(options_.device->Synchronize(stream_.get()));
    EXPECT_GT(results_.size(), 5);
    for (const auto& [expected, got] : results_) {
      for (size_t i = 0; i < got.spec().size(); ++i) {
        const Field& field = got.spec()[i];
        ASSERT_EQ(std::memcmp(got.data(i), expected.block().data(i), got.rows() * field.bytes()), 0)
            << field.name << " " << field.TypeString() << (field.bits ? " as bits" : "");
      }
    }
  }

 private:
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

  // Of any type and alignment, and now and then longer than a tile of the kernel.
  Field RandomField(const std::string& name) {
    Field field = {name, {}, static_cast<DType>(Below(13)), Below(3) == 0};
    field.shape = {Below(8) == 0 ? 8100 / SizeOf(field.dtype) + Below(200) : 1 + Below(70)};
    if (Below(4) == 0) field.shape.insert(field.shape.begin(), field.stack = 2 + Below(2));
    return field;
  }

  Spec RandomSpec() {
    std::vector<Field> fields = {RandomField("obs"),
                                 RandomField("a"),
                                 RandomField("b"),
                                 {"reward", {2}},
                                 {"terminated", {}, DType::kBool, Below(2) == 0}};
    if (Below(2) == 0) fields.push_back({"next_obs", fields[0].shape, fields[0].dtype});
    std::ranges::shuffle(fields, random_);
    return Must(Spec::Create(fields));
  }

  // Few enough different frames that rows often share one.
  void FillFrame(const Field& field, int64_t elements, std::byte* to) {
    std::minstd_rand values(1 + Below(3));
    const int64_t size = SizeOf(field.dtype);
    for (int64_t i = 0; i < elements; ++i) {
      const uint64_t value = field.bits || field.dtype == DType::kBool || field.name == "reward"
                                 ? (values() >> 8 & 1) * PatternOfOne(field.dtype)
                                 : values() * 0x9e3779b97f4a7c15;
      std::memcpy(to + i * size, &value, size);
    }
  }

  void AddRows() {
    const Spec& spec = options_.spec;
    const int64_t count = 1 + Below(4);
    const Block rows = Must(Block::Create(spec, count, Must(Device::Open("cpu"))));
    std::vector<Column> columns;
    for (size_t i = 0; i < spec.size(); ++i) {
      const Field& field = spec[spec[i].name == "next_obs" ? Must(spec.Find("obs")) : i];
      const int64_t frames = std::max<int64_t>(field.stack, 1);
      for (int64_t k = 0; k < count * frames; ++k) {
        FillFrame(field, field.elements() / frames, rows.data(i) + k * field.bytes() / frames);
      }
      columns.push_back({rows.data(i), field.bytes()});
    }
    for (bool& ends : rows.values<bool>("terminated")) ends = Below(6) == 0;
    const int64_t stream = Below(2);
    ids_.resize(count);
    const absl::Status added = reference_->Add({count, columns, {&stream, 1}}, kNoWait, ids_);
    ASSERT_EQ(tested_->Add({count, columns, {&stream, 1}}, kNoWait), added);
  }

  void Keep(const absl::StatusOr<Batch>& expected, const absl::StatusOr<Batch>& got) {
    ASSERT_EQ(got.status(), expected.status());
    if (!got.ok()) return;
    const Block& block = got->block();
    const Block back = Must(Block::Create(block.spec(), block.rows(), options_.device));
    Must(block.CopyTo(back, stream_.get()));
    results_.emplace_back(*expected, back);
  }

  std::mt19937_64 random_;
  OwnedStream stream_;
  ReplayOptions options_;
  std::vector<std::pair<Batch, Block>> results_;
  std::unique_ptr<ReplayBuffer> reference_;
  std::unique_ptr<ReplayBuffer> tested_;
  std::vector<int64_t> ids_;
};

void CompareAll(const std::function<std::shared_ptr<Device>(uint64_t)>& device, uint64_t seed) {
  for (const Route route : kRoutes) {
    for (const SamplerOptions& sampler : kRouteSamplers) {
      for (const WindowOptions& window : kRouteWindows) {
        SCOPED_TRACE(testing::Message() << NameOf(route) << ", seed " << ++seed);
        Twins twins({.sampler = sampler, .window = window, .device = device(seed), .route = route},
                    seed);
        for (int step = 0; step < 70 && !testing::Test::HasFailure(); ++step) twins.Step();
        twins.Compare();
      }
    }
  }
}

using RoutesTest = OnEachDevice;
ROLLPACK_ON_EACH_DEVICE(RoutesTest);

TEST_P(RoutesTest, AllGiveTheSameBytesForEverySamplerAndWindow) {
  CompareAll([&](uint64_t /*seed*/) { return device(); }, 1000 * GetParam().size());
}

TEST(Routes, AllGiveTheSameBytesHoweverTheStreamsRunAhead) {
  CompareAll([](uint64_t seed) { return std::make_shared<LateDevice>(seed); }, 0);
}

TEST_P(RoutesTest, LargeBatchesAreExactWithSeveralGatherThreads) {
  constexpr int64_t kRows = 700;
  constexpr int64_t kFrame = 2051;
  std::vector<uint8_t> frames((kRows + 2) * kFrame);
  std::ranges::generate(frames, std::minstd_rand());
  const Spec spec = Must(Spec::Create(
      {{"obs", {2, kFrame}, DType::kUint8, false, 2}, {"long", {2 * kFrame}, DType::kUint8}}));
  const std::array<Column, 2> columns = {{{frames.data(), kFrame}, {&frames[3], kFrame}}};
  for (const Route route : kRoutes) {
    const auto buffer = Must(ReplayBuffer::Create({.capacity = kRows,
                                                   .spec = spec,
                                                   .device = device(),
                                                   .route = route,
                                                   .gather_threads = 3}));
    const int64_t stream = 0;
    Must(buffer->Add({kRows, columns, {&stream, 1}}));
    const Batch batch = Must(buffer->Sample(2100));
    const Block back = Must(Block::Create(buffer->batch_spec(), 2100, device()));
    Must(batch.block().CopyTo(back, nullptr));
    Must(device()->Synchronize(nullptr));
    for (int64_t i = 0; i < 2100; ++i) {
      for (const size_t field : {0, 1}) {
        ASSERT_EQ(std::memcmp(back.data(field) + i * 2 * kFrame, columns[field][batch.ids()[i]],
                              2 * kFrame),
                  0);
      }
    }
  }
}

// Samples the one row that is held, overwrites it, and returns what the device then saw.
std::vector<int32_t> SampledBeforeAnOverwrite(const std::shared_ptr<Device>& device, Route route,
                                              const SamplerOptions& sampler) {
  const auto buffer =
      MakeBuffer({.capacity = 1, .sampler = sampler, .device = device, .route = route});
  // A slot's first staged batch is gathered. Later ones may be copied straight from the store.
  Must(Add(*buffer, {{0}}));
  Must(buffer->Sample(1));
  Must(device->Synchronize(nullptr));
  Must(Add(*buffer, {{1}}));
  const Batch batch = Must(buffer->Sample(1));
  Must(Add(*buffer, {{2}}));
  Must(device->Synchronize(nullptr));
  return Values(batch.block());
}

TEST(Routes, ARowIsNotOverwrittenWhileABatchMayReadIt) {
  for (const Route route : kRoutes) {
    for (const SamplerOptions& sampler : kRouteSamplers) {
      EXPECT_THAT(SampledBeforeAnOverwrite(std::make_shared<LateDevice>(), route, sampler),
                  ElementsAre(1));
      const auto careless = std::make_shared<LateDevice>(0, LateDevice::Fault{Call::kWait, 0});
      EXPECT_THAT(SampledBeforeAnOverwrite(careless, route, sampler), ElementsAre(2));
    }
  }
}

TEST(Routes, AnAddThatOverwritesNoChosenRowWaitsForNothing) {
  const auto device = std::make_shared<LateDevice>();
  const auto buffer = MakeBuffer({.capacity = 4, .device = device, .route = Route::kMapped});
  Must(Add(*buffer, {{0}, {1}, {2}, {3}}));
  const Batch batch = Must(buffer->Get(std::array<int64_t, 2>{3, 2}));
  Must(Add(*buffer, {{4}, {5}}));
  EXPECT_THAT(Values(batch.block()), ElementsAre(-1, -1)) << "the kernel should not have run";
  Must(Add(*buffer, {{6}}));
  EXPECT_THAT(Values(batch.block()), ElementsAre(3, 2));
}

Route ChosenFor(int64_t row_bytes, int64_t size, int64_t free, const SamplerOptions& sampler = {}) {
  const auto device = std::make_shared<LateDevice>();
  device->set_free_bytes(free);
  const Spec spec = Must(Spec::Create({{"x", {row_bytes}, DType::kUint8}}));
  const auto buffer = Must(ReplayBuffer::Create(
      {.capacity = 10'000, .spec = spec, .sampler = sampler, .device = device}));
  const std::vector<std::byte> row(row_bytes);
  const Column column = {row.data(), 0};
  Must(buffer->Add({size, {&column, 1}}));
  Must(buffer->Sample(size));
  return buffer->stats().route;
}

TEST(Routes, AutoChoosesByFreeMemoryRowSizeAndBatchSize) {
  EXPECT_EQ(ChosenFor(200, 600, 9'000'000), Route::kResident);
  EXPECT_EQ(ChosenFor(200, 600, 7'000'000), Route::kStaged);
  EXPECT_EQ(ChosenFor(200, 500, 7'000'000), Route::kMapped);
  EXPECT_EQ(ChosenFor(1024, 600, 7'000'000), Route::kMapped);
  EXPECT_EQ(ChosenFor(1024, 8, 1'000'000'000, Fifo{}), Route::kStaged);
  EXPECT_EQ(MakeBuffer({.capacity = 8})->stats().route, Route::kStaged);
}

TEST(Routes, AResidentStoreThatDoesNotFitSaysWhatToChange) {
  const auto device = std::make_shared<LateDevice>();
  device->set_free_bytes(100);
  EXPECT_TRUE(Fails(ReplayBuffer::Create({.capacity = 8,
                                          .spec = Must(Spec::Create({{"x"}})),
                                          .device = device,
                                          .route = Route::kResident}),
                    "use the mapped one", absl::StatusCode::kResourceExhausted));
}

TEST(Routes, AResidentRowCrossesOnceAndAddsShareACopy) {
  const auto device = std::make_shared<LateDevice>();
  const auto buffer = MakeBuffer({.capacity = 100, .device = device, .route = Route::kResident});
  for (int32_t i = 0; i < 50; ++i) Must(Add(*buffer, {{i}}));
  for (int i = 0; i < 10; ++i) {
    Must(buffer->Sample(4));
    Must(device->Synchronize(nullptr));
  }
  EXPECT_EQ(device->copies(), 1 + 10);  // The rows, and each batch's list.
  EXPECT_EQ(buffer->stats().batch_transfers, 1 + 10);
  EXPECT_EQ(device->kernels(), 10);
}

int64_t StagedBytes(const Field& field, const WindowOptions& window, int64_t rows, int64_t size) {
  const auto device = std::make_shared<LateDevice>();
  const auto buffer = Must(ReplayBuffer::Create({.capacity = rows,
                                                 .spec = Must(Spec::Create({field})),
                                                 .sampler = Fifo{},
                                                 .window = window,
                                                 .device = device}));
  std::vector<uint8_t> values(field.bytes() * (rows + 1));
  if (!field.bits) std::ranges::generate(values, std::minstd_rand());
  const Column column = {values.data(), field.bytes() / std::max<int64_t>(field.stack, 1)};
  const int64_t stream = 0;
  int64_t before = 0;
  for (int batch = 0; batch < 2; ++batch) {  // The first also carries the kernel's plan.
    before = buffer->stats().batch_bytes;
    Must(buffer->Add({rows, {&column, 1}, {&stream, 1}}));
    Must(buffer->Sample(size));
    Must(device->Synchronize(nullptr));
  }
  return buffer->stats().batch_bytes - before;
}

TEST(Routes, BitsCrossAsBitsAndAStackedFrameOnce) {
  constexpr int64_t kNotes = 512;
  EXPECT_NEAR(StagedBytes({"x", {8000}, DType::kFloat32, true}, {}, 8, 8), 8 * 1000, kNotes);
  EXPECT_NEAR(StagedBytes({"x", {4, 1600}, DType::kUint8, false, 4}, Rollout{8}, 8, 1), 11 * 1600,
              kNotes);
}

}  // namespace
}  // namespace rollpack
