#include "replay/encoding/frame_codec.h"

#include <algorithm>
#include <cstring>
#include <optional>

#ifdef ROLLPACK_WITH_LZ4
#include <lz4.h>
#endif

#include "replay/encoding/word_patch.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Leaves out the zeros at a frame's end, which are a ragged field's padding.
class TrimmingCodec final : public FrameCodec {
 public:
  int64_t Pack(std::span<const std::byte> frame, std::span<const std::byte> /*reference*/,
               std::byte* packed) const override {
    constexpr int64_t kWord = sizeof(uint64_t);
    constexpr uint64_t kZeros = 0;
    int64_t bytes = std::ssize(frame);
    while (bytes >= kWord && std::memcmp(&frame[bytes - kWord], &kZeros, kWord) == 0)
      bytes -= kWord;
    std::memcpy(packed, frame.data(), bytes);
    return bytes;
  }

  void Unpack(std::span<const std::byte> packed, std::span<const std::byte> /*reference*/,
              std::span<std::byte> frame) const override {
    std::fill(std::ranges::copy(packed, frame.begin()).out, frame.end(), std::byte{0});
  }
};

#ifdef ROLLPACK_WITH_LZ4
// Keeps a frame as an LZ4 block or as a patch of the reference, whichever is smaller. The first
// byte says which.
class CompressingCodec final : public FrameCodec {
 public:
  int64_t MaxPackedBytes(int64_t frame_bytes) const override {
    return 1 + LZ4_COMPRESSBOUND(frame_bytes);
  }

  bool UsesReference() const override { return true; }

  int64_t Pack(std::span<const std::byte> frame, std::span<const std::byte> reference,
               std::byte* packed) const override {
    std::byte* const body = packed + 1;
    const int block_bytes = LZ4_compress_default(
        reinterpret_cast<const char*>(frame.data()), reinterpret_cast<char*>(body),
        static_cast<int>(frame.size()), static_cast<int>(LZ4_COMPRESSBOUND(frame.size())));
    const std::optional<int64_t> patch_bytes =
        reference.empty() ? std::nullopt : WritePatch(frame, reference, {body, body + block_bytes});
    *packed = patch_bytes ? kPatch : kLz4Block;
    return 1 + patch_bytes.value_or(block_bytes);
  }

  void Unpack(std::span<const std::byte> packed, std::span<const std::byte> reference,
              std::span<std::byte> frame) const override {
    const std::span<const std::byte> body = packed.subspan(packed.empty() ? 0 : 1);
    if (!packed.empty() && packed[0] == kPatch) {
      ApplyPatch(body, reference, frame);
      return;
    }
    const int bytes = LZ4_decompress_safe(
        reinterpret_cast<const char*>(body.data()), reinterpret_cast<char*>(frame.data()),
        static_cast<int>(body.size()), static_cast<int>(frame.size()));
    std::ranges::fill(frame.subspan(std::max(bytes, 0)), std::byte{0});
  }

 private:
  static constexpr std::byte kLz4Block{0};
  static constexpr std::byte kPatch{1};
};

const FrameCodec* NewCompressingCodec() { return new CompressingCodec; }
#else
const FrameCodec* NewCompressingCodec() { return nullptr; }
#endif

}  // namespace

const FrameCodec* FrameCodec::For(const Field& field) {
  // As the encodings, the codecs are never destroyed.
  static const FrameCodec* const compressing = NewCompressingCodec();
  static const FrameCodec* const trimming = new TrimmingCodec;
  if (field.compress) return compressing;
  return field.ragged ? trimming : nullptr;
}

absl::Status FrameCodec::Check(const Field& field) {
  constexpr int64_t kMaxFrameBytes = int64_t{1} << 30;
  if (field.compress && For(field) == nullptr) {
    return FieldError(field.name, "compress needs LZ4, which this build of rollpack lacks; ",
                      "install liblz4-dev and build it again");
  }
  if (For(field) == nullptr || field.bytes() <= kMaxFrameBytes) return absl::OkStatus();
  return FieldError(field.name,
                    "is too large to compress or to vary in length; the limit is 1 GiB");
}

}  // namespace rollpack
