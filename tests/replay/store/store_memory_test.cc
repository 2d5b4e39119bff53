#include <array>
#include <vector>

#include "replay/store/store.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

// A second kind of memory: a vector of the test's own, of at most 64 KiB.
class SmallMemory final : public StoreMemory {
 public:
  explicit SmallMemory(std::vector<std::byte>& bytes) : bytes_(bytes) {}

  absl::Status CheckFits(double store_bytes, double /*index_bytes*/) const override {
    return store_bytes <= 65536 ? absl::OkStatus() : absl::ResourceExhaustedError("too small");
  }
  absl::StatusOr<Memory> Allocate(int64_t bytes) const override {
    bytes_.resize(bytes);
    return Memory(Memory(), bytes_.data());
  }

 private:
  std::vector<std::byte>& bytes_;
};

TEST(StoreMemory, AStoreKeepsItsRowsInTheMemoryThatItIsGiven) {
  std::vector<std::byte> bytes;
  const SmallMemory memory(bytes);
  const Spec spec = Must(Spec::Create({{"x", {2}, DType::kUint8}}));
  Store store = Must(Store::Create({spec, 100, memory, true}));
  const std::array<uint8_t, 2> row = {7, 9};
  store.Write(3, std::array{Column{row.data(), 2}}, 0, 1);
  EXPECT_THAT(std::vector(bytes.begin() + 5, bytes.begin() + 9),
              testing::ElementsAre(std::byte{0}, std::byte{7}, std::byte{9}, std::byte{0}));
  EXPECT_TRUE(Fails(Store::Create({spec, 40'000, memory, true}), "capacity 40000: too small",
                    absl::StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace rollpack
