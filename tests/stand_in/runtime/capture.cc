// The runtime's calls for capturing and launching graphs.

#include "tests/stand_in/runtime/capture.h"

#include <utility>

#include "tests/stand_in/runtime/process.h"

namespace stand_in {
namespace {

struct Graph {
  int gpu = 0;
  std::vector<Command> nodes;
};

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

std::vector<std::shared_ptr<Capture>>& Captures() {
  static auto& captures = Immortal<std::vector<std::shared_ptr<Capture>>>();
  return captures;
}

[[noreturn]] void FailDuringCapture(const char* call) {
  Fail(std::string(call) + " is illegal during a capture");
}

cudaError_t BeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  static uint64_t last_id = 0;
  if (handle == nullptr || handle == cudaStreamLegacy) Fail("the default stream cannot capture");
  Stream& stream = StreamOf(handle);
  CheckNotCapturing(stream, "cudaStreamBeginCapture");
  // PyTorch fills its generator's state on this stream just before each capture, and never waits
  // for that. It is taken as done, or every program with two graphs would seem to race.
  Learn(stream.clock);
  stream.capture =
      std::make_shared<Capture>(Capture{++last_id, mode, std::this_thread::get_id(), {&stream}});
  Captures().push_back(stream.capture);
  return cudaSuccess;
}

Graph EndCapture(Stream& origin) {
  const std::shared_ptr<Capture> capture = origin.capture;
  if (!capture || capture->streams.front() != &origin) Fail("this stream began no capture");
  const Clock joined = origin.captured;
  for (Stream* stream : capture->streams) {
    if (joined[stream->index] < stream->captured[stream->index]) {
      Fail("a capture ended before a stream that joined it was waited for");
    }
    stream->capture = nullptr;
    stream->captured = {};
  }
  std::erase(Captures(), capture);
  return {origin.gpu, std::move(capture->nodes)};
}

cudaError_t LaunchGraph(const Graph& graph, Stream& stream) {
  CheckNotCapturing(stream, "cudaGraphLaunch");
  if (graph.gpu != stream.gpu) Fail("a graph was launched on the wrong device");
  Count(Counter::kGraphLaunches);
  Count(Counter::kGraphNodes, std::ssize(graph.nodes));
  const auto whole = [&]() -> Work {
    std::vector<Work> nodes;
    nodes.reserve(graph.nodes.size());
    for (const Command& node : graph.nodes) nodes.push_back(node());
    return [nodes = std::move(nodes)] {
      for (const Work& node : nodes) node();
    };
  };
  Submit(stream, whole, /*is_launch=*/true);
  return cudaSuccess;
}

}  // namespace

void CheckNoCaptureForbids(const char* call) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return;
  for (const std::shared_ptr<Capture>& capture : Captures()) {
    const bool forbids = capture->thread == std::this_thread::get_id()
                             ? capture->mode != cudaStreamCaptureModeRelaxed
                             : capture->mode == cudaStreamCaptureModeGlobal &&
                                   thread_mode == cudaStreamCaptureModeGlobal;
    if (forbids) FailDuringCapture(call);
  }
}

void CheckGpuIsNotCapturing(int gpu, const char* call) {
  for (const std::shared_ptr<Capture>& capture : Captures()) {
    if (capture->streams.front()->gpu == gpu) FailDuringCapture(call);
  }
}

void CheckNotCapturing(const Stream& stream, const char* call) {
  if (stream.capture) FailDuringCapture(call);
}

}  // namespace stand_in

using stand_in::Call;
using stand_in::Graph;
using stand_in::StreamOf;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): CUDA's names are in camel case.

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Call(__func__, [&] {
    std::swap(*mode, stand_in::thread_mode);
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Call(__func__, [&] { return stand_in::BeginCapture(stream, mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Call(__func__, [&] {
    *graph = reinterpret_cast<cudaGraph_t>(new Graph(stand_in::EndCapture(StreamOf(stream))));
    return cudaSuccess;
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** /*dependencies*/,
                                     const cudaGraphEdgeData** /*edges*/, size_t* /*count*/) {
  return Call(__func__, [&] {
    const std::shared_ptr<stand_in::Capture>& capture = StreamOf(stream).capture;
    *status = capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (capture && id != nullptr) *id = capture->id;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/, size_t* count) {
  *count = reinterpret_cast<Graph*>(graph)->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = reinterpret_cast<cudaGraphExec_t>(new Graph(*reinterpret_cast<Graph*>(graph)));
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Call(__func__, [&] {
    return stand_in::LaunchGraph(*reinterpret_cast<Graph*>(executable),
                                 stand_in::StreamOnThisGpu(stream, "cudaGraphLaunch"));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete reinterpret_cast<Graph*>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(executable));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
