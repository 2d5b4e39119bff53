#include "learner/inference/weight_exchange.h"

#include "tests/support/checks.h"
#include "tests/support/late_device.h"

namespace rollpack {
namespace {

using Call = LateDevice::Fault::Call;

// Whether the reader's weights are always those of the version that it was told. Neither side
// waits until the end, and `reader_first` says whose stream is waited for first.
bool ReaderSeesItsVersions(const std::shared_ptr<LateDevice>& device, bool reader_first) {
  const auto exchange = Must(WeightExchange::Create(device, sizeof(int64_t)));
  const OwnedStream writer = Must(device->CreateStream(Device::Priority::kNormal));
  const OwnedStream reader = Must(device->CreateStream(Device::Priority::kHigh));
  int64_t trained = 0;
  int64_t served = 0;
  bool right = true;
  for (int64_t version = 1; version <= 20; ++version) {
    device->Launch(writer.get(), [&, version] { trained = version; });
    Must(exchange->Publish(&trained, version, writer.get()));
    for (int64_t request = 0; request < version % 3; ++request) {
      EXPECT_EQ(Must(exchange->Take(&served, reader.get())), version);
      device->Launch(reader.get(), [&, version] { right = right && served == version; });
    }
  }
  Must(device->Synchronize((reader_first ? reader : writer).get()));
  Must(device->Synchronize((reader_first ? writer : reader).get()));
  return right;
}

TEST(WeightExchange, InferenceSeesWholeVersionsHoweverTheStreamsRun) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    ASSERT_TRUE(ReaderSeesItsVersions(std::make_shared<LateDevice>(seed), seed % 2 == 0)) << seed;
  }
}

// The even event is `written`, which the reader waits for. The writer waits for the odd one.
TEST(WeightExchange, ThatTestFailsWhenEitherWaitIsTakenOut) {
  for (const int parity : {0, 1}) {
    const LateDevice::Fault fault = {Call::kPrecede, parity};
    EXPECT_FALSE(ReaderSeesItsVersions(std::make_shared<LateDevice>(0, fault), parity == 0));
  }
}

}  // namespace
}  // namespace rollpack
