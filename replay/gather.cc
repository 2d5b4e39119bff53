#include "replay/gather.h"

#include <cstring>

namespace rollpack {
namespace {

// For values of kPiece to 2 * kPiece bytes: two copies of a constant size, which may overlap,
// compile to a few moves where memcpy would be a call.
template <int64_t kPiece>
void GatherShort(std::span<const std::byte* const> sources, int64_t offset, int64_t bytes,
                 std::byte* to) {
  const int64_t rest = bytes - kPiece;
  for (const std::byte* source : sources) {
    std::memcpy(to, source + offset, kPiece);
    std::memcpy(to + rest, source + offset + rest, kPiece);
    to += bytes;
  }
}

}  // namespace

void GatherColumn(std::span<const std::byte* const> sources, int64_t offset, int64_t bytes,
                  std::byte* to) {
  if (bytes <= 2) {
    GatherShort<1>(sources, offset, bytes, to);
  } else if (bytes <= 4) {
    GatherShort<2>(sources, offset, bytes, to);
  } else if (bytes <= 8) {
    GatherShort<4>(sources, offset, bytes, to);
  } else if (bytes <= 16) {
    GatherShort<8>(sources, offset, bytes, to);
  } else if (bytes <= 32) {
    GatherShort<16>(sources, offset, bytes, to);
  } else if (bytes <= 64) {
    GatherShort<32>(sources, offset, bytes, to);
  } else if (bytes <= 128) {
    GatherShort<64>(sources, offset, bytes, to);
  } else {
    for (const std::byte* source : sources) {
      std::memcpy(to, source + offset, bytes);
      to += bytes;
    }
  }
}

}  // namespace rollpack
