// Random operations on the buffer and on the model, for every sampler, window and encoding.

#include <random>

#include "tests/replay/buffer/model.h"
#include "tests/replay/steps.h"

namespace rollpack {
namespace {

struct Encoding {
  bool successor;
  bool stack;
  bool bits;
};

constexpr int64_t kStreams = 3;
constexpr int64_t kDepth = 3;
constexpr int64_t kWidth = 11;

// Rewards are small whole numbers and gamma is 1/2, so every value is exact.
Record Read(const Block& block, int64_t row) {
  Record values;
  for (const Field& field : block.spec().fields()) {
    if (field.name[0] == '@') continue;
    for (int64_t i = row * field.elements(); i < (row + 1) * field.elements(); ++i) {
      values[field.name].push_back(field.dtype == DType::kBool
                                       ? static_cast<float>(block.values<uint8_t>(field.name)[i])
                                       : block.values<float>(field.name)[i]);
    }
  }
  return values;
}

class Trial {
 public:
  Trial(const SamplerOptions& sampler, const WindowOptions& window, Encoding encoding,
        uint64_t seed)
      : encoding_(encoding),
        random_(seed),
        options_(Options(sampler, window, seed)),
        buffer_(Must(ReplayBuffer::Create(options_))),
        model_(options_) {}

  void Step() {
    const int64_t choice = Below(100);
    if (choice < 55) {
      AddRows();
    } else if (choice < 85) {
      CheckSample();
    } else if (choice < 96) {
      Revisit();
    } else if (choice < 99) {
      const int64_t stream = Below(kStreams);
      // The model orders a queue's windows by their last rows, which truncating does not follow.
      if (stream % 2 == 0 && !model_.is_queue()) {
        Must(buffer_->TruncateStream(stream));
        model_.TruncateStream(stream);
      }
      buffer_->CloseStream(stream);
      model_.CloseStream(stream);
    } else {
      Reload();
    }
    const ReplayStats now = buffer_->stats();
    ASSERT_EQ(now.windows_ready, model_.Ready().size());
    ASSERT_EQ(now.added, model_.rows().size());
    ASSERT_EQ(now.added,
              now.size + now.evicted + now.delivered + now.stalled + now.unfinished + now.skipped);
    ASSERT_EQ(now.stale_updates, stale_);
    if (!model_.is_queue()) {
      ASSERT_EQ(now.size, std::min(now.added, options_.capacity));
    }
  }

  void Finish() {
    EXPECT_GT(model_.rows().size(), 2 * options_.capacity) << "the ring should have wrapped";
    EXPECT_GT(windows_checked_, 10);
    if (!model_.is_queue()) return;
    for (int64_t stream = 0; stream < kStreams; ++stream) buffer_->CloseStream(stream);
    buffer_->Close();
    while (buffer_->Sample(1).ok()) continue;
    if (!reloaded_) {
      EXPECT_EQ(buffer_->stats().bytes, 0) << "a row or a frame has leaked";
    }
  }

 private:
  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  bool prioritized() const { return std::holds_alternative<Prioritized>(options_.sampler); }

  ReplayOptions Options(const SamplerOptions& sampler, const WindowOptions& window, uint64_t seed) {
    const Field obs = {
        "obs", {kDepth, kWidth}, DType::kFloat32, encoding_.bits, encoding_.stack ? kDepth : 0};
    std::vector<Field> fields = {{"terminated", {}, DType::kBool},
                                 obs,
                                 {"reward"},
                                 {"truncated", {}, DType::kBool, encoding_.bits}};
    if (encoding_.successor) fields.push_back({"next_obs", obs.shape});
    // A queue has room for every stream's unfinished window beside a batch, so it drops none.
    const int64_t capacity = (std::holds_alternative<Fifo>(sampler) ? 28 : 9) + Below(8);
    return {.capacity = capacity,
            .spec = Must(Spec::Create(fields)),
            .sampler = sampler,
            .window = window,
            .seed = seed};
  }

  // Usually the stack moves on by a frame. Sometimes that repeats the last, or all are new.
  std::vector<double> Following(std::vector<double> stack) {
    const int64_t fresh = stack.empty() || Below(8) == 0 ? kDepth : 1;
    for (int64_t frame = 0; frame < fresh; ++frame) {
      const bool repeats = !stack.empty() && Below(4) == 0;
      for (int64_t i = 0; i < kWidth; ++i) {
        stack.push_back(repeats ? stack[stack.size() - kWidth]
                                : static_cast<double>(Below(encoding_.bits ? 2 : 100)));
      }
    }
    return {stack.end() - kDepth * kWidth, stack.end()};
  }

  void AddRows() {
    const int64_t count = 1 + Below(4);
    const Block rows = Must(Block::Create(options_.spec, count, Must(Device::Open("cpu"))));
    std::vector<int64_t> streams;
    std::vector<double> priorities;
    const bool with_priorities = prioritized() && Below(2) == 0;
    for (int64_t row = 0; row < count; ++row) {
      streams.push_back(Below(kStreams));
      std::vector<double>& obs = current_[streams.back()];
      if (obs.empty() || Below(10) == 0) obs = Following({});
      std::ranges::copy(obs, &rows.values<float>("obs")[row * kDepth * kWidth]);
      obs = Following(obs);
      if (encoding_.successor) {
        std::ranges::copy(obs, &rows.values<float>("next_obs")[row * kDepth * kWidth]);
      }
      rows.values<float>("reward")[row] = static_cast<float>(Below(16));
      rows.values<bool>("terminated")[row] = Below(10) == 0;
      rows.values<bool>("truncated")[row] = Below(10) == 0;
      if (with_priorities) priorities.push_back(static_cast<double>(Below(6)) / 2);
    }
    std::vector<Column> columns;
    columns.reserve(rows.spec().size());
    for (size_t i = 0; i < rows.spec().size(); ++i)
      columns.push_back({rows.data(i), rows.spec()[i].bytes()});
    std::vector<int64_t> ids(count);
    const absl::Status added = buffer_->Add({count, columns, streams, priorities}, kNoWait, ids);
    if (model_.is_queue() && absl::IsDeadlineExceeded(added)) {
      ASSERT_GT(buffer_->stats().size + count, options_.capacity);
      return;
    }
    Must(added);
    for (int64_t row = 0; row < count; ++row) {
      ASSERT_GT(ids[row], model_.rows().empty() ? -1 : model_.rows().back().id);
      model_.Add(streams[row], ids[row], Read(rows, row),
                 with_priorities ? std::optional(priorities[row]) : std::nullopt);
    }
  }

  std::vector<int64_t> CheckSample(int64_t size = 0) {
    if (size == 0) size = 1 + Below(3);
    const std::vector<ModelBuffer::Piece> ready = model_.Ready();
    double total = 0;
    double least = INFINITY;
    for (const ModelBuffer::Piece& window : ready) {
      total += model_.Mass(window);
      if (model_.Mass(window) > 0) least = std::min(least, model_.Mass(window));
    }
    const absl::StatusOr<Batch> batch = buffer_->Sample(size, nullptr, kNoWait);
    EXPECT_EQ(batch.ok(), model_.is_queue() ? std::ssize(ready) >= size : total > 0)
        << batch.status();
    if (!batch.ok()) return {};
    for (int64_t i = 0; i < size; ++i, ++windows_checked_) {
      const auto window = std::ranges::find(ready, batch->ids()[i], [&](const auto& candidate) {
        return model_.rows()[candidate.front()].id;
      });
      if (window == ready.end()) throw std::runtime_error("a window was drawn that is not ready");
      EXPECT_EQ(Read(batch->block(), i), model_.Expected(*window));
      if (model_.is_queue()) {
        EXPECT_EQ(window - ready.begin(), i);
        model_.Deliver(*window);
      } else {
        EXPECT_NEAR(batch->probabilities()[i], model_.Mass(*window) / total, 1e-12);
        EXPECT_NEAR(batch->weights()[i], std::pow(least / model_.Mass(*window), 0.4), 1e-6);
      }
    }
    return ToVector(batch->ids());
  }

  // Reads, and if it can reprioritizes, a row that may or may not have gone.
  void Revisit() {
    const int64_t added = std::ssize(model_.rows());
    if (added == 0) return;
    const size_t position = added - 1 - Below(std::min(added, 2 * options_.capacity));
    const ModelBuffer::Row& row = model_.rows()[position];
    const absl::StatusOr<Batch> got = buffer_->Get({&row.id, 1});
    ASSERT_TRUE(model_.is_queue() || got.ok() == model_.Holds(position));
    ASSERT_TRUE(!got.ok() || Read(got->block(), 0) == row.values);
    if (!prioritized()) return;
    const auto priority = static_cast<double>(Below(9));
    Must(buffer_->UpdatePriorities({&row.id, 1}, {&priority, 1}));
    stale_ += model_.Update(position, priority) ? 0 : 1;
  }

  void Reload() {
    Must(buffer_->Save(folder_ / "buffer"));
    const std::unique_ptr<ReplayBuffer> old =
        std::exchange(buffer_, Must(ReplayBuffer::Load(folder_ / "buffer")));
    EXPECT_EQ(buffer_->stats().bytes, old->stats().bytes);
    for (int64_t stream = 0; stream < kStreams; ++stream) model_.CloseStream(stream);
    const absl::StatusOr<Batch> would_have = old->Sample(3, nullptr, kNoWait);
    EXPECT_EQ(CheckSample(3),
              would_have.ok() ? ToVector(would_have->ids()) : std::vector<int64_t>());
    reloaded_ = true;
  }

  Encoding encoding_;
  std::mt19937_64 random_;
  ReplayOptions options_;
  std::unique_ptr<ReplayBuffer> buffer_;
  ModelBuffer model_;
  TempFolder folder_;
  std::map<int64_t, std::vector<double>> current_;
  int64_t stale_ = 0;
  int64_t windows_checked_ = 0;
  bool reloaded_ = false;
};

class Property : public testing::TestWithParam<std::tuple<int, int>> {
 public:
  static constexpr std::array<SamplerOptions, 3> kSamplers = {Uniform{}, Fifo{},
                                                              Prioritized{0.7, 0.4, 0}};
  static constexpr std::array<WindowOptions, 7> kWindows = {
      std::monostate{}, Rollout{3},     NStep{3, 0.5}, NStep{1, 0.5},
      Sequence{3},      Sequence{4, 2}, Sequence{2, 3}};
};
INSTANTIATE_TEST_SUITE_P(SamplersAndWindows, Property,
                         testing::Combine(testing::Range(0, 3), testing::Range(0, 7)));

TEST_P(Property, TheBufferAgreesWithThePlainModel) {
  const auto [sampler, window] = GetParam();
  for (int encoding = 0; encoding < 8; ++encoding) {
    const uint64_t seed = 100 * sampler + 10 * window + encoding;
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Trial trial(kSamplers[sampler], kWindows[window],
                {(encoding & 1) != 0, (encoding & 2) != 0, (encoding & 4) != 0}, seed);
    for (int step = 0; step < 200 && !HasFailure(); ++step) trial.Step();
    trial.Finish();
  }
}

}  // namespace
}  // namespace rollpack
