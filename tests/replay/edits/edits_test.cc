#include <array>
#include <future>

#include "rollpack/prefetcher.h"
#include "tests/replay/steps.h"

namespace rollpack {
namespace {

// The sanitizers watch. No batch may hold a row that is half rewritten.
TEST(Edits, ThreadsMayUpdateAndRemoveBesideAPrefetcher) {
  for (const SamplerOptions& sampler : std::array<SamplerOptions, 2>{Uniform{}, Epochs{}}) {
    std::vector<Field> fields = MakeBuffer({.capacity = 1})->options().spec.fields();
    fields[0].shape = {1};
    fields[0].ragged = std::holds_alternative<Epochs>(sampler);
    const auto buffer = Must(ReplayBuffer::Create(
        {.capacity = 16, .spec = Must(Spec::Create(fields)), .sampler = sampler}));
    std::future<void> editing = std::async(std::launch::async, [&] {
      for (int32_t t = 1; t < 600; ++t) {
        Must(Add(*buffer, {{t}}));
        const std::vector<int64_t> ids = Must(buffer->Ids());
        const Step step = {1000 + t};
        const std::array<Column, 3> columns = {{{&step.obs, 0}, {}, {&step.tag, 0}}};
        Must(buffer->Update(std::span(ids).subspan(ids.size() / 2, 1), columns));
        if (t % 7 == 0) Must(buffer->Remove(std::span(ids).subspan(ids.size() / 3, 1)));
        if (t % 100 == 0) Must(buffer->Clear());
      }
    });
    Prefetcher batches(*buffer, 8, 2);
    do {
      const Batch batch = Must(batches.Next());
      ASSERT_EQ(Values(batch.block(), "obs"), Values(batch.block(), "tag"));
    } while (editing.wait_for(std::chrono::seconds(0)) != std::future_status::ready);
    editing.get();
    const ReplayStats counts = buffer->stats();
    EXPECT_EQ(counts.size + counts.evicted + counts.removed, 599);
  }
}

}  // namespace
}  // namespace rollpack
