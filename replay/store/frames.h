// The frames of one pooled field, kept whole or packed by a codec.
#ifndef ROLLPACK_REPLAY_STORE_FRAMES_H_
#define ROLLPACK_REPLAY_STORE_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "replay/encoding/frame_codec.h"
#include "replay/files/archive.h"
#include "replay/store/frame_pool.h"

namespace rollpack {

// A whole frame is one block of a FramePool. A packed frame is a chain of small blocks, so that
// frames of any size can reuse each other's memory. Each block of a chain starts with the index of
// the next, and the first block then has the packed size. A frame's index is its first block's.
// The caller must hold the buffer's lock, except to Read a frame that the row guard protects.
class Frames {
 public:
  using Index = FramePool::Index;

  // How frames of one size are cut into blocks. `codec` may be null.
  struct Format {
    Format(int64_t bytes, const FrameCodec* frame_codec);

    int64_t frame_bytes;
    const FrameCodec* codec;
    int64_t block_bytes;
    // For one frame.
    int64_t max_packed_bytes = 0;
    int64_t max_blocks = 1;
  };

  // `memory` is zeroed, holds `blocks` + 1 blocks, and must outlive this object.
  Frames(const Format& format, std::byte* memory, int64_t blocks);

  const FramePool& blocks() const { return blocks_; }
  // These two count frames that do not pack at all.
  int64_t capacity() const { return blocks_.capacity() / format_.max_blocks; }
  bool HasRoom(int64_t frames) const { return blocks_.room() >= frames * format_.max_blocks; }

  bool Equals(Index frame, const std::byte* value) {
    return format_.codec == nullptr ? blocks_.Equals(frame, value) : PackedEquals(frame, value);
  }
  // Stores a new frame, which starts with one reference. It needs room.
  Index Add(const std::byte* value) {
    return format_.codec == nullptr ? blocks_.Add(value) : AddPacked(value);
  }
  Index Hold(Index frame) { return blocks_.Hold(frame); }
  void Release(Index frame) {
    if (blocks_.Release(frame) && format_.codec != nullptr) ReleaseChain(frame);
  }
  // Only for packed frames.
  void Read(Index frame, std::byte* to) const;

  // To rebuild saved frames, call Load, then HoldLoaded for each frame of each row, then
  // FinishLoad.
  void Save(ArchiveWriter& out) const;
  void Load(ArchiveReader& in);
  void HoldLoaded(Index frame, ArchiveReader& in);
  void FinishLoad();

 private:
  bool PackedEquals(Index frame, const std::byte* value);
  Index AddPacked(const std::byte* value);
  void ReleaseChain(Index first);
  int64_t PackedBytesOf(Index frame) const;
  Index NextOf(Index block) const;

  Format format_;
  FramePool blocks_;
  // For a codec that uses one: the first frame that was not blank. Its memory is there from the
  // start, because Read takes its address without the lock.
  std::vector<std::byte> reference_;
  bool has_reference_ = false;
  std::vector<std::byte> scratch_;
  std::vector<bool> starts_chain_;  // During a load, by block.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_STORE_FRAMES_H_
