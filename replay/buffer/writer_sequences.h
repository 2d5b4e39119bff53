// Remembers each writer's highest sequence number, so that a repeated add is stored only once.
#ifndef ROLLPACK_REPLAY_BUFFER_WRITER_SEQUENCES_H_
#define ROLLPACK_REPLAY_BUFFER_WRITER_SEQUENCES_H_

#include <cstdint>
#include <map>

#include "replay/files/archive.h"
#include "rollpack/rows.h"

namespace rollpack {

// Not thread-safe. The buffer's lock guards it.
class WriterSequences {
 public:
  bool Has(const Receipt& receipt) const {
    const auto found = highest_.find(receipt.writer);
    return found != highest_.end() && receipt.sequence <= found->second;
  }
  void Record(const Receipt& receipt) {
    if (receipt.writer != 0) highest_[receipt.writer] = receipt.sequence;
  }
  void Forget(uint64_t writer) { highest_.erase(writer); }

  void Save(ArchiveWriter& out) const {
    out.Integer(std::ssize(highest_));
    for (const auto& [writer, sequence] : highest_) {
      out.Integer(static_cast<int64_t>(writer));
      out.Integer(static_cast<int64_t>(sequence));
    }
  }
  void Load(ArchiveReader& in) {
    for (int64_t left = in.Integer(0); left > 0 && in.ok(); --left) {
      Record({static_cast<uint64_t>(in.Integer()), static_cast<uint64_t>(in.Integer())});
    }
  }

 private:
  std::map<uint64_t, uint64_t> highest_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_BUFFER_WRITER_SEQUENCES_H_
