#include "rollpack/block.h"

#include <numeric>

#include "replay/gather/copy.h"
#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

Spec OddSpec() { return Must(Spec::Create({{"mask", {3}, DType::kBool}, {"value", {2}}})); }

using BlockTest = OnEachDevice;
ROLLPACK_ON_EACH_DEVICE(BlockTest);

TEST_P(BlockTest, OneCopyEachWayCarriesEveryField) {
  const Block block = Must(Block::Create(OddSpec(), 2, device()));
  const Block back = Must(Block::Create(OddSpec(), 2, device()));
  const Block there = Must(block.AllocateOnDevice());
  block.values<bool>("mask")[4] = true;
  block.values<float>("value")[3] = 2.5;
  const OwnedStream stream = Must(device()->CreateStream(Device::Priority::kHigh));
  Must(block.CopyTo(there, stream.get()));
  Must(there.CopyTo(back, stream.get()));
  Must(device()->Synchronize(stream.get()));
  EXPECT_THAT(ToVector(back.values<uint8_t>("mask")), testing::ElementsAre(0, 0, 0, 0, 1, 0));
  EXPECT_THAT(ToVector(back.values<float>("value")), testing::ElementsAre(0, 0, 0, 2.5));
}

TEST(Block, FieldsAreAlignedViewsOfOneAllocation) {
  const Block block = Must(Block::Create(OddSpec(), 5, Must(Device::Open("cpu"))));
  EXPECT_EQ(block.data(0), block.packed().data());
  EXPECT_EQ(block.data(1), block.packed().data() + 64);
  EXPECT_EQ(block.packed().size(), 64 + 5 * 8);
  EXPECT_TRUE(block.values<float>("absent").empty());
  EXPECT_TRUE(block.values<double>("value").empty());
}

TEST(Block, RefusesWhatCannotWork) {
  const std::shared_ptr<Device> cpu = Must(Device::Open("cpu"));
  EXPECT_TRUE(Fails(Block::Create(OddSpec(), -1, cpu), "got -1"));
  EXPECT_TRUE(Fails(Block::Create(OddSpec(), 1L << 62, cpu), "but this machine allows",
                    absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(Fails(Must(Block::Create(OddSpec(), 2, cpu))
                        .CopyTo(Must(Block::Create(OddSpec(), 1, cpu)), nullptr),
                    "cannot copy 2 rows into 1"));
}

TEST(Device, NamesWhatItCannotOpen) {
  EXPECT_TRUE(Fails(Device::Open("gpu"), "unknown device \"gpu\""));
  EXPECT_TRUE(Fails(Device::Open("cuda:-1"), "unknown device"));
  EXPECT_TRUE(Fails(Device::Open("cuda:999"), "GPU", absl::StatusCode::kFailedPrecondition));
}

TEST(Gather, CopiesExactlyTheBytesOfEverySize) {
  std::vector<uint8_t> source(200);
  std::iota(source.begin(), source.end(), 0);
  for (int64_t bytes = 1; bytes <= 140; ++bytes) {
    std::vector<uint8_t> to(bytes + 2, 255);
    CopyBytes(reinterpret_cast<std::byte*>(&to[1]), reinterpret_cast<std::byte*>(&source[3]),
              bytes);
    std::vector<uint8_t> expected(to.size(), 255);
    std::iota(expected.begin() + 1, expected.end() - 1, 3);
    ASSERT_EQ(to, expected) << bytes;
  }
}

}  // namespace
}  // namespace rollpack
