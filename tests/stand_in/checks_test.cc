// The stand-in itself: each of its checks strikes a wrong program, and spares the right one.

#include "tests/support/checks.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include <cuda_runtime_api.h>

#include "replay/kernels/pack.h"
#include "rollpack/device.h"
#include "tests/stand_in/runtime/controls.h"

namespace rollpack {
namespace {

constexpr int64_t kBytes = 64;

// A GPU with two streams and a little memory of each kind.
struct Bench {
  explicit Bench(const char* name = "cuda:0") : gpu(Must(Device::Open(name))) {}

  void Upload(const OwnedStream& on) const {
    Must(gpu->Copy(memory.get(), pinned.get(), kBytes, on.get()));
  }
  void Kernel(const std::byte* from, std::byte* to, int64_t bytes = kBytes) const {
    Must(gpu->Pack({.copies = {{from, to, bytes}}, .count = 1}, first.get()));
  }
  void Finish() const {
    for (const OwnedStream& stream : {first, second}) Must(gpu->Synchronize(stream.get()));
  }
  cudaStream_t Capture(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) const {
    auto* const stream = static_cast<cudaStream_t>(first.get());
    cudaStreamBeginCapture(stream, mode);
    return stream;
  }
  cudaGraphExec_t EndCapture() const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamEndCapture(static_cast<cudaStream_t>(first.get()), &graph);
    cudaGraphInstantiateWithFlags(&executable, graph, 0);
    return executable;
  }

  std::shared_ptr<Device> gpu;
  OwnedStream first = Must(gpu->CreateStream(Device::Priority::kNormal));
  OwnedStream second = Must(gpu->CreateStream(Device::Priority::kNormal));
  Memory pinned = Must(gpu->AllocateHost(kBytes));
  Memory memory = Must(gpu->Allocate(kBytes));
};

// Runs a program in a new process, in which no stream runs ahead for a while.
void ExpectFault(const char* words, const std::function<void(Bench&)>& program) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    Bench bench;
    for (const OwnedStream& stream : {bench.first, bench.second}) StandInDelay(stream.get(), 0.05);
    program(bench);
    bench.Finish();
  };
  EXPECT_DEATH(run(), words);
}

TEST(StandIn, FailsOnAHostReadOfDeviceMemory) {
  ExpectFault("the host touched device memory", [](Bench& bench) {
    *bench.pinned = *static_cast<volatile std::byte*>(bench.memory.get());
  });
}

TEST(StandIn, FailsOnAnAccessOutsideAnAllocation) {
  ExpectFault("outside any allocation", [](Bench& bench) {
    Must(bench.gpu->Copy(bench.memory.get() + 1, bench.pinned.get(), kBytes, nullptr));
  });
  ExpectFault("outside any allocation",
              [](Bench& bench) { bench.Kernel(bench.pinned.get() + 1, bench.memory.get()); });
  ExpectFault("host memory outside any allocation", [](Bench& bench) {
    static std::array<std::byte, kBytes> pageable;
    bench.Kernel(pageable.data(), bench.memory.get());
  });
  ExpectFault("misaligned",
              [](Bench& bench) { bench.Kernel(bench.pinned.get(), bench.memory.get() + 8, 16); });
}

TEST(StandIn, FailsWhenMemoryInUseIsFreed) {
  for (Memory Bench::* const which : {&Bench::memory, &Bench::pinned}) {
    ExpectFault("freed memory that queued work still uses", [&](Bench& bench) {
      bench.Upload(bench.first);
      (bench.*which).reset();
    });
  }
}

TEST(StandIn, FailsWhenMemoryInUseIsRefilled) {
  ExpectFault("refilled pinned memory.*a copy", [](Bench& bench) {
    bench.Upload(bench.first);
    *bench.pinned = std::byte{1};
  });
  ExpectFault("refilled pinned memory.*Pack", [](Bench& bench) {
    bench.Kernel(bench.pinned.get(), bench.memory.get());
    *bench.pinned = std::byte{1};
  });
}

TEST(StandIn, TheHostMayWriteBesideWhatAKernelReads) {
  const Bench bench;
  StandInDelay(bench.first.get(), 0.01);
  bench.pinned.get()[3] = std::byte{7};
  bench.Kernel(bench.pinned.get(), bench.memory.get(), 16);
  bench.pinned.get()[16] = std::byte{1};
  std::array<std::byte, 16> back = {};
  Must(bench.gpu->Copy(back.data(), bench.memory.get(), 16, bench.first.get()));
  EXPECT_EQ(back[3], std::byte{7});
}

TEST(StandIn, FailsOnARaceOfTwoStreamsUnlessAnEventOrdersThem) {
  ExpectFault("two streams race", [](Bench& bench) {
    bench.Upload(bench.first);
    bench.Upload(bench.second);
  });
  const Bench bench;
  const std::unique_ptr<Event> uploaded = Must(bench.gpu->CreateEvent());
  *bench.pinned = std::byte{5};
  bench.Upload(bench.first);
  Must(uploaded->Record(bench.first.get()));
  Must(uploaded->Precede(bench.second.get()));
  std::byte back = {};
  Must(bench.gpu->Copy(&back, bench.memory.get(), 1, bench.second.get()));
  EXPECT_EQ(back, std::byte{5});
}

TEST(StandIn, FailsOnACallThatIsIllegalDuringACapture) {
  ExpectFault("cudaStreamSynchronize is illegal", [](Bench& bench) {
    cudaStreamSynchronize(bench.Capture(cudaStreamCaptureModeRelaxed));
  });
  ExpectFault("cudaMalloc is illegal", [](Bench& bench) {
    bench.Capture();
    void* start = nullptr;
    std::thread([&] { cudaMalloc(&start, 1); }).join();
  });
  ExpectFault("work outside the graph", [](Bench& bench) {
    const std::unique_ptr<Event> outside = Must(bench.gpu->CreateEvent());
    Must(outside->Record(bench.second.get()));
    Must(outside->Precede(bench.Capture()));
  });
}

TEST(StandIn, AGraphRunsAtEachLaunchAndFailsOnStalePointers) {
  ExpectFault("outside any allocation", [](Bench& bench) {
    cudaStream_t stream = bench.Capture();
    bench.Kernel(bench.pinned.get(), bench.memory.get());
    cudaGraphExec_t graph = bench.EndCapture();
    bench.memory = Must(bench.gpu->Allocate(kBytes));
    cudaGraphLaunch(graph, stream);
  });
  const Bench bench;
  cudaStream_t stream = bench.Capture();
  bench.Upload(bench.first);
  bench.Kernel(bench.memory.get(), bench.pinned.get() + 16, 1);
  cudaGraphExec_t graph = bench.EndCapture();
  const int64_t nodes = StandInCount("graph_nodes");
  const int64_t copies = StandInCount("h2d_copies");
  for (const std::byte value : {std::byte{1}, std::byte{2}}) {
    *bench.pinned = value;
    cudaGraphLaunch(graph, stream);
    bench.Finish();
    EXPECT_EQ(bench.pinned.get()[16], value);
  }
  EXPECT_EQ(StandInCount("graph_nodes") - nodes, 4);
  EXPECT_EQ(StandInCount("h2d_copies") - copies, 2);
}

TEST(StandIn, FailsOnTheWrongDevice) {
  ExpectFault("stream of the wrong device",
              [](Bench& bench) { Bench("cuda:1").Upload(bench.first); });
  ExpectFault("memory of the wrong device", [](Bench& bench) {
    static const Bench other("cuda:1");
    bench.Kernel(other.memory.get(), bench.memory.get());
  });
}

TEST(StandIn, FailsOnCudaAfterAFork) {
  ExpectFault("cudaDeviceSynchronize was called after a fork", [](Bench& /*bench*/) {
    if (fork() == 0) _exit(cudaDeviceSynchronize());
    int status = 0;
    wait(&status);
    _exit(WIFSIGNALED(status) ? 1 : 0);
  });
}

TEST(StandIn, StreamsRunLateButNotAlways) {
  const Bench bench;
  std::set<bool> arrived;
  for (int i = 1; i < 200; ++i) {
    *bench.pinned = static_cast<std::byte>(i);
    bench.Kernel(bench.pinned.get(), bench.pinned.get() + 16, 1);
    arrived.insert(bench.pinned.get()[16] == *bench.pinned);
    bench.Finish();
  }
  EXPECT_THAT(arrived, testing::ElementsAre(false, true));
}

}  // namespace
}  // namespace rollpack
