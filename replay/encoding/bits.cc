#include "replay/encoding/bits.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace rollpack {
namespace {

// Packs eight bytes of 0 or 1 into one byte. The multiplication collects them in its top eight
// bits.
std::byte PackEight(const uint8_t* flags) {
  uint64_t eight = 0;
  std::memcpy(&eight, flags, sizeof(eight));
  return static_cast<std::byte>(eight * 0x0102040810204080 >> 56);
}

// Turns the values into flag bytes, and then the flags into bits. The passes are separate so that
// compilers can vectorize the first.
template <typename Word, Word kOne, Word kSign>
bool Pack(const std::byte* values, int64_t count, std::byte* bits) {
  constexpr int64_t kChunk = 256;
  std::array<uint8_t, kChunk + 8> flags;
  Word other_bits = 0;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    for (int64_t i = 0; i < size; ++i) {
      Word value = 0;
      std::memcpy(&value, values + (first + i) * sizeof(Word), sizeof(Word));
      flags[i] = value == kOne ? 1 : 0;
      other_bits |= value == kOne ? Word{0} : value;
    }
    std::fill_n(&flags[size], 8, 0);
    for (int64_t i = 0; i < size; i += 8) bits[(first + i) / 8] = PackEight(&flags[i]);
  }
  return (other_bits | kSign) == kSign;
}

template <typename Word, Word kOne>
void Unpack(const std::byte* bits, int64_t count, std::byte* values) {
  using Eight = std::array<Word, 8>;
  static constexpr std::array<Eight, 256> kExpanded = [] {
    std::array<Eight, 256> table{};
    for (unsigned byte = 0; byte < 256; ++byte) {
      for (unsigned bit = 0; bit < 8; ++bit) table[byte][bit] = (byte >> bit & 1) != 0 ? kOne : 0;
    }
    return table;
  }();
  const auto expanded = [&](int64_t i) { return kExpanded[static_cast<uint8_t>(bits[i])].data(); };
  const int64_t whole = count / 8;
  for (int64_t i = 0; i < whole; ++i) {
    std::memcpy(values + i * sizeof(Eight), expanded(i), sizeof(Eight));
  }
  if (count % 8 != 0) {
    std::memcpy(values + whole * sizeof(Eight), expanded(whole), count % 8 * sizeof(Word));
  }
}

}  // namespace

bool PackBits(const std::byte* values, int64_t count, DType dtype, std::byte* bits) {
  return WithPatterns(dtype, [&]<typename Word, Word kOne, Word kSign>() {
    return Pack<Word, kOne, kSign>(values, count, bits);
  });
}

void UnpackBits(const std::byte* bits, int64_t count, DType dtype, std::byte* values) {
  WithPatterns(dtype, [&]<typename Word, Word kOne, Word kSign>() {
    Unpack<Word, kOne>(bits, count, values);
  });
}

}  // namespace rollpack
