#include "learner/checkpoint/checkpoint.h"

#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "learner/checkpoint/run_folder.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::Pair;

Checkpoint Example(int64_t batches) {
  return {Must(ParseConfig("env.name = 'cartpole'", "file")),
          {Must(Spec::Create({{"obs", {4}, DType::kFloat32, true, 4}})),
           2,
           {-0.1F, -INFINITY},
           {INFINITY, 3},
           9},
          {1.5, batches, batches, {10, 9, {{"stopped", 1}}, 6, 2, {{"lag", 1}}}},
          "{}",
          {{"policy.0.bias", {{2}, {1, -2}}}, {"adam.step", {{1}, {3}}}}};
}

RunFolder Begun(const std::filesystem::path& path, bool resume = false) {
  RunFolder folder = Must(RunFolder::Claim(path, resume));
  Must(folder.Begin(Example(0).config, "ipc://x"));
  return folder;
}

TEST(Checkpoint, ComesBackWhole) {
  const Checkpoint saved = Example(3);
  const Checkpoint loaded = Must(DecodeCheckpoint(EncodeCheckpoint(saved)));
  EXPECT_EQ(FormatConfig(loaded.config), FormatConfig(saved.config));
  EXPECT_EQ(loaded.env, saved.env);
  EXPECT_EQ(loaded.progress, saved.progress);
  EXPECT_EQ(loaded.arrays, saved.arrays);
  EXPECT_THAT(Must(DecodeSafetensors(EncodePolicy(saved))).arrays,
              ElementsAre(testing::Key("policy.0.bias")));
}

TEST(Checkpoint, EveryCutAndEveryFlippedByteIsNoticed) {
  const std::string bytes = EncodeCheckpoint(Example(3));
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] ^= 4;
    ASSERT_TRUE(absl::IsDataLoss(DecodeCheckpoint(damaged).status())) << at;
    ASSERT_TRUE(absl::IsDataLoss(DecodeCheckpoint(bytes.substr(0, at)).status())) << at;
  }
}

TEST(Checkpoint, ANewerFormatIsRefusedByNumber) {
  EXPECT_TRUE(Fails(DecodeCheckpoint(EncodeSafetensors({{{"rollpack_version", "3"}}, {}})),
                    "format version \"3\"", StatusCode::kFailedPrecondition));
}

TEST(Checkpoint, StepsThatWereOnTheirWayCountAsLostToTheRestart) {
  const Ledger ledger =
      AfterRestart({.ledger = {20, 15, {{"stopped", 1}}, 6, 2, {{"lag", 1}}}}).ledger;
  EXPECT_THAT(ledger.discarded, ElementsAre(Pair("restart", 4), Pair("stopped", 1)));
  EXPECT_THAT(ledger.dropped, ElementsAre(Pair("lag", 1), Pair("restart", 8)));
  EXPECT_EQ(ledger.pending, 0);
}

TEST(RunFolder, KeepsTheNewestCheckpointsAndResumesFromTheLast) {
  const TempFolder temp;
  const RunFolder folder = Begun(temp / "run");
  EXPECT_FALSE(Must(folder.LoadNewestCheckpoint()));
  for (const int64_t batches : {9, 10, 100}) Must(folder.SaveCheckpoint(Example(batches)));
  EXPECT_EQ(Must(Must(folder.LoadNewestCheckpoint())).progress.batches, 100);
  EXPECT_FALSE(exists(temp / "run/checkpoints/batch-000000000009.safetensors"));
  std::ofstream(temp / "run/checkpoints/batch-000000000100.safetensors") << "torn";
  EXPECT_TRUE(Fails(folder.LoadNewestCheckpoint(), "100.safetensors\": it is cut short",
                    StatusCode::kDataLoss));
  std::filesystem::remove(temp / "run/checkpoints/batch-000000000100.safetensors");
  EXPECT_EQ(Must(Must(folder.LoadNewestCheckpoint())).progress.batches, 10);
}

TEST(RunFolder, AFailedWriteLeavesThePreviousCheckpoint) {
  const TempFolder temp;
  const RunFolder folder = Begun(temp / "run");
  Must(folder.SaveCheckpoint(Example(1)));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tiny = {100, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  const absl::Status saved = folder.SaveCheckpoint(Example(1));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_TRUE(Fails(saved, "File too large", StatusCode::kUnavailable));
  EXPECT_EQ(Must(Must(folder.LoadNewestCheckpoint())).progress.batches, 1);
  EXPECT_EQ(
      ToVector(std::ranges::subrange(std::filesystem::directory_iterator(temp / "run/checkpoints"),
                                     std::filesystem::directory_iterator()))
          .size(),
      1);
}

TEST(RunFolder, IsNeverSharedOrOverwritten) {
  const TempFolder temp;
  {
    const RunFolder running = Begun(temp / "run");
    EXPECT_TRUE(Fails(RunFolder::Claim(temp / "run", true), "in use by another rollpack"));
  }
  EXPECT_TRUE(Fails(RunFolder::Claim(temp / "run", false), "pass --resume"));
  EXPECT_TRUE(RunFolder::Claim(temp / "run", true).ok());
  std::filesystem::create_directory(temp / "checkpoints");
  EXPECT_TRUE(RunFolder::Claim(temp / "", true).ok());
  for (const std::string name : {"summary.json", "config.toml"}) {
    std::ofstream(temp / name) << "mine";
    EXPECT_TRUE(Fails(RunFolder::Claim(temp / "", true), name + " would be overwritten"));
  }
  EXPECT_TRUE(Fails(RunFolder::Claim(temp / "config.toml", false), "Not a directory"));
}

}  // namespace
}  // namespace rollpack
