// CudaDevice and the feed, in ways that need the stand-in's counts or its made-up failures.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <random>

#include <cuda_runtime_api.h>

#include "tests/replay/steps.h"
#include "tests/stand_in/runtime/controls.h"

namespace rollpack {
namespace {

using absl::StatusCode;
using testing::ElementsAre;

std::shared_ptr<Device> Gpu() { return Must(Device::Open("cuda")); }

// Rows of 300 bytes. With successors they share frames, which lie apart from the rows.
class Frames {
 public:
  Frames(ReplayOptions options, bool with_successors) {
    std::vector<Field> fields = {{"obs", {kBytes}, DType::kUint8}};
    if (with_successors) fields.push_back({"next_obs", {kBytes}, DType::kUint8});
    options.spec = Must(Spec::Create(fields));
    options.device = Gpu();
    buffer = Must(ReplayBuffer::Create(options));
  }

  void Add(int64_t rows) {
    std::vector<uint8_t> bytes((rows + 1) * kBytes);
    std::ranges::generate(bytes, std::ref(random_));
    const std::array<Column, 2> columns = {{{bytes.data(), kBytes}, {&bytes[kBytes], kBytes}}};
    const int64_t stream = 0;
    Must(
        buffer->Add({rows, std::span(columns).first(buffer->options().spec.size()), {&stream, 1}}));
  }

  std::unique_ptr<ReplayBuffer> buffer;

 private:
  static constexpr int64_t kBytes = 300;
  std::minstd_rand random_;
};

TEST(Transfers, ABatchIsOneCopyAndNewResidentRowsAreOneMore) {
  for (const Route route : {Route::kStaged, Route::kMapped, Route::kResident}) {
    for (const SamplerOptions& sampler : {SamplerOptions(Uniform{}), SamplerOptions(Fifo{})}) {
      for (const bool with_successors : {false, true}) {
        SCOPED_TRACE(testing::Message() << NameOf(route) << sampler.index() << with_successors);
        Frames frames({.capacity = 9000, .sampler = sampler, .route = route}, with_successors);
        const int64_t start = StandInCount("h2d_copies");
        // The long runs of adds pass the end of the ring, and are more than a megabyte each.
        for (const int64_t adds : {1, 0, 4, 0, 0, 40, 0, 1, 40, 1}) {
          const int64_t before = StandInCount("h2d_copies");
          for (int64_t i = 0; i < adds; ++i) frames.Add(sampler.index() == 0 ? 150 : 20);
          const Batch batch = Must(frames.buffer->Sample(8));
          EXPECT_EQ(batch.transfers(), route == Route::kResident && adds > 0 ? 2 : 1);
          EXPECT_EQ(StandInCount("h2d_copies") - before, batch.transfers());
        }
        const std::array<int64_t, 1> last = {frames.buffer->stats().added - 1};
        Must(frames.buffer->Get(last));
        const ReplayStats stats = frames.buffer->stats();
        EXPECT_EQ(stats.get_transfers, 1);
        EXPECT_EQ(stats.batch_transfers + 1, StandInCount("h2d_copies") - start);
      }
    }
  }
}

TEST(Transfers, StagedBytesAreThoseThatWereCopied) {
  Frames frames({.capacity = 100, .route = Route::kStaged}, /*with_successors=*/true);
  frames.Add(100);
  const int64_t before = StandInCount("h2d_bytes");
  for (int i = 0; i < 5; ++i) Must(frames.buffer->Sample(32));
  EXPECT_EQ(frames.buffer->stats().batch_bytes, StandInCount("h2d_bytes") - before);
}

TEST(CudaDevice, EachThreadsOwnStreamSeesABatchAndKeepsItsSlot) {
  const std::shared_ptr<Device> gpu = Gpu();
  const auto buffer = MakeBuffer({.capacity = 4, .sampler = Fifo{}, .device = gpu});
  const Block seen = Must(Block::Create(Must(Spec::Create({{"tag", {}, DType::kInt32}})), 8, gpu));
  for (int32_t i = 0; i < 8; ++i) {
    Must(Add(*buffer, {{i}}));
    const Batch batch = Must(buffer->Sample(1, cudaStreamPerThread));
    std::thread([&] {
      Must(batch.UseOn(cudaStreamPerThread));
      StandInDelay(cudaStreamPerThread, 0.01);
      Must(gpu->Copy(&seen.values<int32_t>("tag")[i], batch.block().data(2), 4,
                     cudaStreamPerThread));
    }).join();
  }
  cudaDeviceSynchronize();
  EXPECT_THAT(Values(seen), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(CudaDevice, AnOldGpuIsRefusedAndAutoTakesTheCpu) {
  setenv("STAND_IN_CAPABILITY", "70", 1);
  EXPECT_TRUE(Fails(Device::Open("cuda"), "compute capability 7.0, and rollpack's kernels need",
                    StatusCode::kFailedPrecondition));
  EXPECT_EQ(Must(Device::Open("auto"))->name(), "cpu");
  unsetenv("STAND_IN_CAPABILITY");
}

TEST(CudaDevice, AnOldDriverIsNamedWithTheOneThatIsNeeded) {
  setenv("STAND_IN_DRIVER", "12040", 1);
  EXPECT_TRUE(Fails(Device::Open("cuda"),
                    "needs driver 580 or newer), and this machine has a driver for CUDA 12.4",
                    StatusCode::kFailedPrecondition));
  unsetenv("STAND_IN_DRIVER");
}

TEST(CudaDevice, ARefusedPinningIsALackOfMemoryOnlyIfCudaSaysSo) {
  StandInFailNext("cudaHostRegister", cudaErrorMemoryAllocation);
  EXPECT_TRUE(Fails(Gpu()->AllocateHost(8), "cannot pin 8 bytes", StatusCode::kResourceExhausted));
  StandInFailNext("cudaHostRegister", cudaErrorIllegalAddress);
  EXPECT_TRUE(Fails(Gpu()->AllocateHost(8), "illegal memory access", StatusCode::kInternal));
  StandInFailNext("cudaHostRegister", cudaErrorNotSupported);
  EXPECT_TRUE(Fails(Gpu()->AllocateHost(8), "not supported", StatusCode::kInternal));
}

TEST(CudaDevice, AQueueLosesNoRowWhenTheGpuIsOutOfMemory) {
  const auto buffer = MakeBuffer({.capacity = 4, .sampler = Fifo{}, .device = Gpu()});
  Must(Add(*buffer, {{1}, {2}}));
  StandInSetMemory(0);
  EXPECT_TRUE(Fails(buffer->Sample(2), "torch.cuda.empty_cache", StatusCode::kResourceExhausted));
  StandInSetMemory(int64_t{1} << 30);
  EXPECT_THAT(ToVector(Must(buffer->Sample(2)).ids()), ElementsAre(0, 1));
}

TEST(CudaDevice, IdleSlotsOfAnotherSizeMakeRoomForANewOne) {
  const std::shared_ptr<Device> gpu = Gpu();
  StandInSetMemory(1'500'000);
  const auto buffer = MakeBuffer({.capacity = 1, .device = gpu, .route = Route::kMapped});
  Must(Add(*buffer, {{1}}));
  for (const int64_t size : {20'000, 20'001}) {
    EXPECT_TRUE(buffer->Sample(size).ok());
    EXPECT_LT(Must(gpu->FreeBytes()), 750'000);
  }
  StandInSetMemory(int64_t{1} << 30);
}

// The bytes of this process that a fork leaves out.
int64_t BytesKeptOutOfForks() {
  std::ifstream maps("/proc/self/smaps");
  int64_t total = 0;
  int64_t size = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.starts_with("Size:")) size = 1024 * std::stoll(line.substr(5));
    if (line.starts_with("VmFlags:") && line.find(" dc") != std::string::npos) total += size;
  }
  return total;
}

TEST(CudaDevice, AForkLeavesTheStoreOutAndGivesTheChildItsOwnBlocks) {
  const std::shared_ptr<Device> gpu = Gpu();
  const int64_t before = BytesKeptOutOfForks();
  auto buffer = MakeBuffer({.capacity = 1'000'000, .device = gpu});
  EXPECT_GE(BytesKeptOutOfForks() - before, 12'000'000);
  Must(Add(*buffer, {{1}}));
  std::optional batch = Must(buffer->Sample(1));
  std::optional block = Must(Block::Create(buffer->options().spec, 1, gpu));
  block->values<int32_t>("tag")[0] = 7;

  const pid_t child = fork();
  if (child == 0) {
    const bool sound = std::exchange(block->values<int32_t>("tag")[0], 8) == 7 &&
                       Fails(Add(*buffer, {{2}}), "forked", StatusCode::kFailedPrecondition) &&
                       Fails(buffer->Sample(1), "forked", StatusCode::kFailedPrecondition) &&
                       Fails(gpu->Allocate(1), "forked", StatusCode::kFailedPrecondition) &&
                       Fails(Device::Open("cuda"), "forked", StatusCode::kFailedPrecondition) &&
                       buffer->stats().size == 1;
    buffer->Close();
    batch.reset();
    block.reset();
    buffer.reset();
    _exit(sound ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(Values(*block), ElementsAre(7));
}

}  // namespace
}  // namespace rollpack
