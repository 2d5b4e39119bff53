// The fused MLP on a CPU. A tile of rows goes through every layer while it is in the cache.
//
// A large call is cut into shards of whole tiles, which threads take as they become free. Each
// shard sums a gradient of its own, and those are added in a fixed order. So the result does not
// depend on which thread took which shard.

#include <algorithm>
#include <memory>
#include <utility>

#include "learner/network/fused/fused_mlp.h"
#include "rollpack/replay/worker_pool.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class CpuMlp final : public FusedMlp {
 public:
  CpuMlp(const ModuleOptions& options, const TileOperations& operations, int64_t threads)
      : FusedMlp(options), operations_(operations), workers_(threads) {
    for (int32_t i = 0; i < mlp().depth; ++i)
      products_ += int64_t{mlp().layers[i].inputs} * mlp().layers[i].outputs;
  }

  bool LeavesCoresFree(int64_t rows) const override {
    return workers_.threads() > 1 && ShardsFor(rows) == 1;
  }

 private:
  // A shard must take much longer than waking a thread, and its gradient takes memory.
  static constexpr int64_t kMinShardProducts = 5'000'000;
  static constexpr int64_t kShardsPerThread = 2;
  static constexpr int64_t kMaxShardGradientFloats = int64_t{1} << 26;

  struct TileRows {
    int64_t first;
    int64_t count;
  };

  static int64_t TilesOf(int64_t rows) { return (rows + kTileRows - 1) / kTileRows; }
  int64_t tile_floats() const { return mlp().activations * kLineStride; }
  // The stride of a tile in rows, which like kLineStride is an odd number of cache lines.
  static int64_t RowStride(int64_t width) { return RoundUp(width, kMaxLanes) | kMaxLanes; }
  int64_t KeptFloats(int64_t rows) const override { return TilesOf(rows) * tile_floats(); }

  int64_t ShardsFor(int64_t rows) const {
    const int64_t most = workers_.threads() == 1 ? 1 : kShardsPerThread * workers_.threads();
    return std::max<int64_t>(1, std::min({most, TilesOf(rows), rows * products_ / kMinShardProducts,
                                          kMaxShardGradientFloats / mlp().gradient_end}));
  }

  // Calls `begin(shard)` and then `work(shard, tile)` for each of the shard's tiles.
  template <typename Begin, typename Work>
  void ForEachTile(int64_t rows, int64_t shards, Begin begin, Work work) {
    workers_.RunLongItems(shards, [&](int64_t shard, int64_t end) {
      for (; shard < end; ++shard) {
        begin(shard);
        const Team::Range tiles = Team::Part(TilesOf(rows), shard, shards);
        for (int64_t first = tiles.begin * kTileRows; first < tiles.end * kTileRows;
             first += kTileRows)
          work(shard, TileRows{first, std::min(kTileRows, rows - first)});
      }
    });
  }

  absl::Status RunForward(const ForwardCall& call) override {
    // The scratch space does not depend on `needed`, so only the first call allocates.
    const int64_t converted_floats = RoundUp(mlp().inputs(), kMaxLanes) * kTileRows;
    const int64_t shard_floats = converted_floats + tile_floats();
    ASSIGN_OR_RETURN(float* const scratch,
                     scratch_.AtLeast(ShardsFor(call.rows) * shard_floats, launcher()));
    const int64_t rows = call.needed.Of(call.rows);
    ForEachTile(
        rows, ShardsFor(rows), [](int64_t /*shard*/) {},
        [&](int64_t shard, TileRows tile) {
          float* const converted = scratch + shard * shard_floats;
          float* const lines = call.kept != nullptr ? call.kept + KeptFloats(tile.first)
                                                    : converted + converted_floats;
          ForwardTile(InputRows(call.input, tile, converted), tile.count, lines,
                      call.output + tile.first * mlp().outputs);
        });
    return absl::OkStatus();
  }

  // Returns the tile's input as normalized float32 rows, in `converted` unless it is that already.
  const float* InputRows(TypedArray input, TileRows tile, float* converted) const {
    const int32_t width = mlp().inputs();
    if (input.dtype == DType::kFloat32 && !mlp().normalizes())
      return reinterpret_cast<const float*>(input.data) + tile.first * width;
    input.WithReader([=](auto read) {
      for (int64_t i = 0; i < tile.count * width; ++i) converted[i] = read(tile.first * width + i);
    });
    for (int64_t row = 0; mlp().normalizes() && row < tile.count; ++row) {
      float* const values = converted + row * width;
      for (int32_t i = 0; i < width; ++i) values[i] = mlp().Normalize(weights(), i, values[i]);
    }
    return converted;
  }

  // Fills the lanes of the last vector that lie beyond the tile's rows.
  static void ClearSpareLanes(float* lines, int64_t width, int64_t rows) {
    for (int64_t line = 0; rows % kMaxLanes != 0 && line < width; ++line)
      std::fill_n(lines + line * kLineStride + rows, kMaxLanes - rows % kMaxLanes, 0.0F);
  }

  void ForwardTile(const float* input, int64_t rows, float* lines, float* output) const {
    const Mlp& net = mlp();
    operations_.transpose(input, net.inputs(), rows, net.inputs(), lines, kLineStride);
    ClearSpareLanes(lines, net.inputs(), rows);
    for (const Mlp::Dense& layer : std::span(net.layers, net.depth)) {
      operations_.forward(layer, weights(), lines + layer.input_at * kLineStride, rows,
                          lines + layer.output_at * kLineStride);
    }
    const float* const last = lines + net.last().output_at * kLineStride;
    if (net.tail == Mlp::Tail::kNone)
      return operations_.transpose(last, kLineStride, net.outputs, rows, output, net.outputs);
    for (int64_t row = 0; row < rows; ++row)
      net.ApplyTail(weights(), last + row, kLineStride, output + row * net.outputs);
  }

  // What one shard of the backward pass works in.
  struct Shard {
    float* delta;  // The gradient of the current layer's sums, before their activation.
    float* next_delta;
    float* x_rows;            // The current layer's input, with a line for each row.
    float* gradient;          // Null if the weights' gradient is not wanted.
    const float* transposed;  // As TransposeWideLayers returns it.
  };

  // The rows of a wide matrix lie so far apart that reading its columns would miss the cache.
  static bool IsWide(const Mlp::Dense& layer) { return layer.inputs >= 512; }

  // Returns an array that is laid out as the weights, and holds W^T for the wide layers from
  // `first` on.
  absl::StatusOr<const float*> TransposeWideLayers(int32_t first) {
    float* all = nullptr;
    for (const Mlp::Dense& layer : std::span(mlp().layers, mlp().depth).subspan(first)) {
      if (!IsWide(layer)) continue;
      ASSIGN_OR_RETURN(all, transposed_.AtLeast(mlp().gradient_end, launcher()));
      operations_.transpose(weights() + layer.weight, layer.inputs, layer.outputs, layer.inputs,
                            all + layer.weight, layer.outputs);
    }
    return all;
  }

  absl::Status RunBackward(const BackwardCall& call) override {
    const int64_t begin = mlp().gradient_begin;
    const int64_t end = mlp().gradient_end;
    const int64_t rows = call.needed.Of(call.rows);
    const int64_t shards = ShardsFor(rows);
    const int64_t most_shards = ShardsFor(call.rows);  // So that only the first call allocates.
    const int64_t delta_floats = mlp().widest * kLineStride;
    const int64_t shard_floats = 2 * delta_floats + kTileRows * RowStride(mlp().widest);
    ASSIGN_OR_RETURN(float* const scratch,
                     scratch_.AtLeast(most_shards * shard_floats, launcher()));
    // The first shard sums straight into the flat gradient.
    const int64_t stride = RoundUp(end, kMaxLanes);
    ASSIGN_OR_RETURN(float* const sums, gradients_.AtLeast((most_shards - 1) * stride, launcher()));
    ASSIGN_OR_RETURN(const float* const transposed,
                     TransposeWideLayers(call.input_gradient != nullptr ? 0 : 1));
    const auto gradient_of = [&](int64_t shard) {
      return shard == 0 || call.gradient == nullptr ? call.gradient : sums + (shard - 1) * stride;
    };
    ForEachTile(
        rows, shards,
        [&](int64_t shard) {
          if (call.gradient != nullptr && (shard > 0 || !call.adds))
            std::fill(gradient_of(shard) + begin, gradient_of(shard) + end, 0.0F);
        },
        [&](int64_t shard, TileRows tile) {
          float* const own = scratch + shard * shard_floats;
          BackwardTile(
              call, tile,
              {own, own + delta_floats, own + 2 * delta_floats, gradient_of(shard), transposed});
        });
    for (int64_t shard = 1; call.gradient != nullptr && shard < shards; ++shard) {
      std::transform(call.gradient + begin, call.gradient + end, gradient_of(shard) + begin,
                     call.gradient + begin, std::plus());
    }
    return absl::OkStatus();
  }

  void BackwardTile(const BackwardCall& call, TileRows tile, Shard shard) const {
    const Mlp& net = mlp();
    const float* const lines = call.kept + KeptFloats(tile.first);
    StartBackward(call.output_gradient + tile.first * net.outputs, tile.count, lines, shard);
    for (int32_t i = net.depth - 1; i >= 0; --i) {
      const Mlp::Dense& layer = net.layers[i];
      const float* const x = lines + layer.input_at * kLineStride;
      if (shard.gradient != nullptr && TileOperations::IsNarrow(layer)) {
        operations_.add_narrow_gradient(layer, shard.delta, tile.count, x, shard.gradient);
      } else if (shard.gradient != nullptr) {
        const int64_t stride = RowStride(layer.inputs);
        operations_.transpose(x, kLineStride, layer.inputs, tile.count, shard.x_rows, stride);
        operations_.add_gradient(layer, shard.delta, tile.count, shard.x_rows, stride,
                                 shard.gradient);
      }
      if (i == 0 && call.input_gradient == nullptr) return;
      const Activation before = i > 0 ? net.layers[i - 1].activation : Activation::kNone;
      const bool is_transposed = IsWide(layer);
      const float* const matrix = (is_transposed ? shard.transposed : weights()) + layer.weight;
      operations_.pass_back(layer, matrix, is_transposed, shard.delta, tile.count, before, x,
                            shard.next_delta);
      std::swap(shard.delta, shard.next_delta);
    }
    for (int32_t i = 0; net.normalizes() && i < net.inputs(); ++i) {
      for (int64_t at = i * kLineStride; at < i * kLineStride + tile.count; ++at)
        shard.delta[at] *= net.NormalizerSlope(weights(), i, lines[at]);
    }
    operations_.transpose(shard.delta, kLineStride, net.inputs(), tile.count,
                          call.input_gradient + tile.first * net.inputs(), net.inputs());
  }

  // Takes the outputs' gradient back to the last dense layer's sums.
  void StartBackward(const float* gradient, int64_t rows, const float* lines, Shard shard) const {
    const Mlp& net = mlp();
    const Mlp::Dense& last = net.last();
    if (net.tail == Mlp::Tail::kDuelling) {
      for (int64_t row = 0; row < rows; ++row)
        net.BackThroughTail(gradient + row * net.outputs, shard.delta + row, kLineStride);
    } else {
      operations_.transpose(gradient, net.outputs, rows, last.outputs, shard.delta, kLineStride);
    }
    ClearSpareLanes(shard.delta, last.outputs, rows);
    const float* const y = lines + last.output_at * kLineStride;
    for (int64_t i = 0; last.activation != Activation::kNone && i < last.outputs; ++i) {
      for (int64_t at = i * kLineStride; at < i * kLineStride + rows; ++at)
        shard.delta[at] = BackThrough(last.activation, shard.delta[at], y[at]);
    }
    if (net.tail != Mlp::Tail::kGaussian || shard.gradient == nullptr) return;
    for (int32_t i = 0; i < last.outputs; ++i) {
      float sum = 0;
      for (int64_t row = 0; row < rows; ++row)
        sum += gradient[row * net.outputs + last.outputs + i];
      shard.gradient[net.log_std + i] += sum;
    }
  }

  const TileOperations operations_;
  WorkerPool workers_;
  int64_t products_ = 0;  // The multiplications of one row's forward pass.
  Scratch scratch_;
  Scratch gradients_;
  Scratch transposed_;
};

}  // namespace

std::unique_ptr<Module> FusedMlp::CreateForCpu(const ModuleOptions& options,
                                               const TileOperations& operations, int64_t threads) {
  return std::make_unique<CpuMlp>(options, operations, threads);
}

}  // namespace rollpack
