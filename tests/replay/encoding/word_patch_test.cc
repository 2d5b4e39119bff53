#include "replay/encoding/word_patch.h"

#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace rollpack {
namespace {

std::vector<std::byte> Noise(size_t size, std::mt19937& random) {
  std::vector<std::byte> bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  return bytes;
}

TEST(WordPatch, APatchHoldsOnlyTheChangedWordsAndRestoresTheFrame) {
  for (const size_t size : {8, 13, 511, 512, 520, 7056}) {
    std::mt19937 random(size);
    const std::vector<std::byte> reference = Noise(size, random);
    std::vector<std::byte> frame = reference;
    frame[size / 8 * 8 - 1] ^= std::byte{1};
    frame.back() ^= std::byte{2};
    const size_t masks = (size / 8 + 63) / 64;
    std::vector<std::byte> patch((masks + 1) * 8 + size % 8);

    EXPECT_FALSE(WritePatch(frame, reference, std::span(patch).subspan(1)));
    EXPECT_EQ(patch, std::vector<std::byte>(patch.size()));
    EXPECT_EQ(WritePatch(frame, reference, patch), std::ssize(patch));
    std::vector<std::byte> restored(size);
    ApplyPatch(patch, reference, restored);
    EXPECT_EQ(restored, frame) << size;
  }
}

TEST(WordPatch, AForgedPatchWritesNothingPastTheFrame) {
  for (size_t size = 0; size < 300; ++size) {
    std::mt19937 random(size);
    const std::vector<std::byte> reference = Noise(size % 100, random);
    std::vector<std::byte> memory(1024);
    ApplyPatch(Noise(size, random), reference, std::span(memory).first(reference.size()));
    const auto past = std::span(memory).subspan(reference.size());
    EXPECT_EQ(std::ranges::count(past, std::byte{0}), std::ssize(past));
  }
}

}  // namespace
}  // namespace rollpack
