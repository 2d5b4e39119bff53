// The forms in which the store can keep a frame in fewer bytes, whose number varies.
#ifndef ROLLPACK_REPLAY_ENCODING_FRAME_CODEC_H_
#define ROLLPACK_REPLAY_ENCODING_FRAME_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/status/status.h>

#include "rollpack/spec.h"

namespace rollpack {

// Codecs have no state, so any thread may call them. They run on the host only.
class FrameCodec {
 public:
  // The codec that `field` asks for, or null. A new codec is chosen here.
  static const FrameCodec* For(const Field& field);
  // Fails if this build has no such codec, or if the field's frames are too large for it.
  static absl::Status Check(const Field& field);

  virtual ~FrameCodec() = default;

  virtual int64_t MaxPackedBytes(int64_t frame_bytes) const { return frame_bytes; }
  // Whether the codec stores frames by their difference from a reference frame. Pack may then be
  // given that frame, and Unpack must be.
  virtual bool UsesReference() const { return false; }
  // Returns how many bytes it wrote. `packed` has room for MaxPackedBytes.
  virtual int64_t Pack(std::span<const std::byte> frame, std::span<const std::byte> reference,
                       std::byte* packed) const = 0;
  // Writes the whole frame, whatever bytes it is given. No bytes stand for a frame of zeros.
  virtual void Unpack(std::span<const std::byte> packed, std::span<const std::byte> reference,
                      std::span<std::byte> frame) const = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ENCODING_FRAME_CODEC_H_
