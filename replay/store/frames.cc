#include "replay/store/frames.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>
#include <span>

namespace rollpack {
namespace {

constexpr int64_t kLinkBytes = sizeof(Frames::Index);
constexpr int64_t kSizeBytes = sizeof(uint32_t);
constexpr int64_t kMinBlockBytes = 32;
constexpr int64_t kMaxBlockBytes = 128;

uint32_t WordAt(const std::byte* at) {
  uint32_t word = 0;
  std::memcpy(&word, at, sizeof(word));
  return word;
}

int64_t BlocksFor(int64_t packed_bytes, int64_t block_bytes) {
  return (kSizeBytes + packed_bytes - 1) / (block_bytes - kLinkBytes) + 1;
}

// Such a frame pads a stack or shows an empty screen, so it is a poor reference.
bool IsBlank(std::span<const std::byte> frame) {
  return std::ranges::adjacent_find(frame, std::not_equal_to()) == frame.end();
}

}  // namespace

Frames::Format::Format(int64_t bytes, const FrameCodec* frame_codec)
    : frame_bytes(bytes), codec(frame_codec), block_bytes(bytes) {
  if (codec == nullptr) return;
  const auto share = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes) / 32));
  block_bytes = std::clamp(share, kMinBlockBytes, kMaxBlockBytes);
  max_packed_bytes = codec->MaxPackedBytes(bytes);
  max_blocks = BlocksFor(max_packed_bytes, block_bytes);
}

Frames::Frames(const Format& format, std::byte* memory, int64_t blocks)
    : format_(format), blocks_(memory, format.block_bytes, blocks) {
  if (format.codec != nullptr && format.codec->UsesReference())
    reference_.resize(format.frame_bytes);
}

int64_t Frames::PackedBytesOf(Index frame) const {
  return WordAt(blocks_.data(frame) + kLinkBytes);
}

Frames::Index Frames::NextOf(Index block) const { return WordAt(blocks_.data(block)); }

Frames::Index Frames::AddPacked(const std::byte* value) {
  const int64_t payload = format_.block_bytes - kLinkBytes;
  const std::span frame(value, format_.frame_bytes);
  if (!has_reference_ && !reference_.empty() && !IsBlank(frame)) {
    std::ranges::copy(frame, reference_.begin());
    has_reference_ = true;
  }
  const auto reference = std::span(reference_).first(has_reference_ ? reference_.size() : 0);
  scratch_.resize(format_.max_blocks * payload);
  const auto bytes =
      static_cast<uint32_t>(format_.codec->Pack(frame, reference, scratch_.data() + kSizeBytes));
  std::memcpy(scratch_.data(), &bytes, kSizeBytes);
  const int64_t count = BlocksFor(bytes, format_.block_bytes);
  std::fill(scratch_.begin() + kSizeBytes + bytes, scratch_.begin() + count * payload,
            std::byte{0});

  std::array<std::byte, kMaxBlockBytes> block = {};
  Index first = 0;
  for (Index last = 0, i = 0; i < count; ++i) {
    std::memcpy(&block[kLinkBytes], &scratch_[i * payload], payload);
    const Index added = blocks_.Add(block.data());
    if (i > 0) std::memcpy(blocks_.data(last), &added, kLinkBytes);
    if (i == 0) first = added;
    last = added;
  }
  return first;
}

void Frames::ReleaseChain(Index first) {
  for (Index block = NextOf(first); block != 0; block = NextOf(block)) blocks_.Release(block);
}

void Frames::Read(Index frame, std::byte* to) const {
  thread_local std::vector<std::byte> joined;
  const int64_t payload = format_.block_bytes - kLinkBytes;
  // The bound holds even for a wrong link in a forged file.
  const int64_t bytes = std::min(PackedBytesOf(frame), format_.max_packed_bytes);
  joined.resize(std::max<size_t>(joined.size(), kSizeBytes + bytes + payload));
  Index block = frame;
  for (int64_t at = 0; at < kSizeBytes + bytes && block <= blocks_.capacity(); at += payload) {
    std::memcpy(&joined[at], blocks_.data(block) + kLinkBytes, payload);
    block = NextOf(block);
  }
  format_.codec->Unpack(std::span(joined).subspan(kSizeBytes, bytes), reference_,
                        {to, to + format_.frame_bytes});
}

bool Frames::PackedEquals(Index frame, const std::byte* value) {
  scratch_.resize(format_.max_blocks * format_.block_bytes);
  Read(frame, scratch_.data());
  return std::memcmp(scratch_.data(), value, format_.frame_bytes) == 0;
}

void Frames::Save(ArchiveWriter& out) const {
  if (!reference_.empty()) out.Bytes(reference_.data(), std::ssize(reference_));
  out.Integer(blocks_.extent());
  out.Bytes(blocks_.data(1), blocks_.extent() * format_.block_bytes);
}

void Frames::Load(ArchiveReader& in) {
  if (!reference_.empty()) in.Bytes(reference_.data(), std::ssize(reference_));
  has_reference_ = !IsBlank(reference_);
  blocks_.SetExtent(in.Integer(0, blocks_.capacity()));
  in.Bytes(blocks_.data(1), blocks_.extent() * format_.block_bytes);
  if (format_.codec != nullptr) starts_chain_.resize(blocks_.extent() + 1);
}

void Frames::HoldLoaded(Index frame, ArchiveReader& in) {
  if (!in.Require(frame >= 1 && frame <= blocks_.extent())) return;
  if (format_.codec == nullptr || starts_chain_[frame]) {
    blocks_.Hold(frame);
    return;
  }
  starts_chain_[frame] = true;
  const int64_t bytes = PackedBytesOf(frame);
  in.Require(bytes <= format_.max_packed_bytes);
  Index block = frame;
  for (int64_t left = BlocksFor(bytes, format_.block_bytes); left > 0; --left) {
    if (!in.Require(block >= 1 && block <= blocks_.extent() && !blocks_.IsHeld(block))) return;
    block = NextOf(blocks_.Hold(block));
  }
  in.Require(block == 0);
}

void Frames::FinishLoad() {
  blocks_.FreeUnheld();
  starts_chain_ = {};
}

}  // namespace rollpack
