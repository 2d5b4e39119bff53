#include "bench/transfer/transfer_bench.h"

#include "bench/transfer/sample_rows.h"
#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

Spec Fields() {
  return Must(Spec::Create({{"obs", {2, 40}, DType::kFloat32, true, 2},
                            {"next_obs", {2, 40}},
                            {"action_mask", {5}, DType::kBool, true},
                            {"reward"}}));
}

std::vector<std::string> Methods(const Figures& figures) {
  std::vector<std::string> names;
  for (const auto& [name, time] : figures.items()) {
    EXPECT_LE(time["p10_us"], time["median_us"]);
    EXPECT_LE(time["median_us"], time["p90_us"]);
    names.push_back(name);
  }
  return names;
}

using TransferBenchTest = OnEachDevice;
ROLLPACK_ON_EACH_DEVICE(TransferBenchTest);

TEST_P(TransferBenchTest, EveryMethodBringsTheRightBytesAndIsTimed) {
  const Figures report = Must(TransferBench{Fields(), device(), {1, 9}, 0.1, 100'000, 0}.Run());
  const bool has_link = GetParam() != "cpu";
  EXPECT_EQ(report.contains("link_gb_per_s"), has_link);
  const Figures& batch = report["batches"][1];
  EXPECT_EQ(Methods(batch["uploads"]).size(), GetParam() == "cuda" ? 8 : has_link ? 7 : 6);
  EXPECT_EQ(Methods(batch["from_store"]).size(), has_link ? 4 : 2);
  EXPECT_EQ(Methods(batch["replies"]).size(), 2);
  EXPECT_EQ(batch["uploads"]["born_packed"]["bytes"], has_link ? 9 * 649 : 0);
  EXPECT_LT(batch["uploads"]["packed_bits"]["bytes"], 9 * 649 / 4);
  EXPECT_EQ(report["overlap"]["rows"], 9);
}

TEST(SampleRows, OneWrongByteIsFound) {
  const std::shared_ptr<Device> device = Must(Device::Open("cpu"));
  const SampleRows rows(Fields(), 0.5);
  const auto buffer = Must(ReplayBuffer::Create({.capacity = 8, .spec = Fields()}));
  Must(rows.AddTo(*buffer, 8));
  const Batch batch = Must(buffer->Sample(4));
  Must(rows.Check(batch, nullptr));
  batch.block().data(3)[15] ^= std::byte{1};
  EXPECT_TRUE(Fails(rows.Check(batch, nullptr), "\"reward\" arrived", absl::StatusCode::kDataLoss));
}

}  // namespace
}  // namespace rollpack
