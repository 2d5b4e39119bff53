// A frame, kept as the 8-byte words in which it differs from a reference frame of the same size.
// That suits images with a fixed background, and is about as fast to read as a plain copy.
#ifndef ROLLPACK_REPLAY_ENCODING_WORD_PATCH_H_
#define ROLLPACK_REPLAY_ENCODING_WORD_PATCH_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace rollpack {

// Writes the patch and returns its size. If the patch would not fit, `patch` is left unchanged.
std::optional<int64_t> WritePatch(std::span<const std::byte> frame,
                                  std::span<const std::byte> reference, std::span<std::byte> patch);

// Writes the whole frame, whatever bytes `patch` holds.
void ApplyPatch(std::span<const std::byte> patch, std::span<const std::byte> reference,
                std::span<std::byte> frame);

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ENCODING_WORD_PATCH_H_
