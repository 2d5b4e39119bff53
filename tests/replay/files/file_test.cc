#include <fstream>

#include "replay/files/archive.h"
#include "rollpack/schema/files.h"
#include "tests/replay/steps.h"

namespace rollpack {
namespace {

using absl::StatusCode;

class BufferFile : public testing::Test {
 protected:
  std::string Saved(const SamplerOptions& sampler) {
    const auto buffer = MakeBuffer({.capacity = 5, .sampler = sampler, .window = Rollout{2}});
    Must(Add(*buffer, {{1}, {10}, {2}, {11}, {3}}, {0, 1, 0, 1, 0}));
    Must(buffer->Save(folder_ / "buffer"));
    return Must(ReadFile(folder_ / "buffer"));
  }

  // A file with packed frames, a hole, burn-in and a closed stream.
  std::string SavedAfterEdits(const SamplerOptions& sampler) {
    std::vector<Field> fields = MakeBuffer({.capacity = 1})->options().spec.fields();
    fields[0].shape = fields[1].shape = {1};
    fields[0].ragged = fields[1].ragged = true;
    const auto buffer = Must(ReplayBuffer::Create({.capacity = 5,
                                                   .spec = Must(Spec::Create(fields)),
                                                   .sampler = sampler,
                                                   .window = Sequence{2, 1, 1},
                                                   .roles = {{"done", "tag"}}}));
    Must(Add(*buffer, {{0}, {0}, {0}, {7}, {0}, {0}}, {0, 1, 0, 1, 0, 0}));
    Must(buffer->Remove(std::array<int64_t, 1>{2}));
    buffer->CloseStream(0);
    Must(buffer->Save(folder_ / "buffer"));
    return Must(ReadFile(folder_ / "buffer"));
  }

  absl::StatusOr<std::unique_ptr<ReplayBuffer>> Load(const std::string& bytes) {
    std::filesystem::remove(folder_ / "changed");
    std::ofstream(folder_ / "changed") << bytes;
    return ReplayBuffer::Load(folder_ / "changed");
  }

  TempFolder folder_;
};

TEST_F(BufferFile, EveryCutAndEveryFlippedByteIsRefusedByName) {
  const std::string bytes = Saved(Prioritized{});
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 1;
    ASSERT_THAT(std::string(Load(damaged).status().message()), testing::HasSubstr("changed\": "));
    ASSERT_TRUE(Fails(Load(bytes.substr(0, at)), "changed\": ", StatusCode::kDataLoss));
  }
  EXPECT_TRUE(Fails(Load(bytes + "x"), "damaged", StatusCode::kDataLoss));
  EXPECT_TRUE(Fails(Load("PK a zip file"), "not a rollpack buffer file", StatusCode::kDataLoss));
  EXPECT_TRUE(Fails(ReplayBuffer::Load(folder_ / "absent"), "absent", StatusCode::kNotFound));
}

TEST_F(BufferFile, ANewerFormatIsRefusedByNumber) {
  std::string bytes = Saved(Uniform{});
  bytes[8] = 3;
  EXPECT_TRUE(Fails(Load(bytes), "format version 3", StatusCode::kFailedPrecondition));
}

// The sanitizers watch: whatever loads must be safe to use.
TEST_F(BufferFile, WrongNumbersUnderARightChecksumAreRefusedOrHarmless) {
  int refused = 0;
  int accepted = 0;
  for (const std::string& bytes : {Saved(Uniform{}), Saved(Fifo{}), Saved(Prioritized{}),
                                   SavedAfterEdits(Epochs{}), SavedAfterEdits(Recent{2})}) {
    for (size_t at = 0; at + 8 < bytes.size(); ++at) {
      std::string forged = bytes;
      forged[at] ^= static_cast<char>(1 + at % 7);
      Checksum checksum;
      checksum.Add(forged.data(), std::ssize(forged) - 8);
      const uint64_t seal = checksum.value();
      std::memcpy(&forged[forged.size() - 8], &seal, 8);
      const auto loaded = Load(forged);
      ++(loaded.ok() ? accepted : refused);
      for (int32_t t = 0; loaded.ok() && t < 8; ++t) {
        (*loaded)->Sample(1, nullptr, kNoWait).IgnoreError();
        Add(**loaded, {{t}}).IgnoreError();
      }
    }
  }
  EXPECT_GT(accepted, 0) << "a changed value is no damage under a right checksum";
  EXPECT_GT(refused, accepted);
}

TEST_F(BufferFile, NewRowsDoNotJoinAStreamThatWasOpen) {
  const auto buffer = Must(Load(Saved(Fifo{})));
  EXPECT_EQ(buffer->stats().size, 5);
  EXPECT_THAT(SampleTags(*buffer, 2), testing::ElementsAre(1, 2, 10, 11));
  Must(Add(*buffer, {{4}, {5}}));
  EXPECT_THAT(SampleTags(*buffer, 1), testing::ElementsAre(4, 5));
}

}  // namespace
}  // namespace rollpack
