// Remembers which stream each row came from, so that the rows can be listed by episode. The
// buffer's lock guards it.
#ifndef ROLLPACK_REPLAY_EDITS_EPISODE_INDEX_H_
#define ROLLPACK_REPLAY_EDITS_EPISODE_INDEX_H_

#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/files/archive.h"
#include "replay/store/large_vector.h"
#include "replay/store/ring.h"
#include "rollpack/rows.h"

namespace rollpack {

class EpisodeIndex {
 public:
  // `ring` must outlive the index. An index that is off keeps nothing, and refuses to Group.
  EpisodeIndex(const Ring& ring, bool is_on) : ring_(ring), is_on_(is_on) {}

  // Call Prepare before each add, and Write as its rows, from `row` on, get neighbouring slots.
  void Prepare(const Rows& rows);
  void Write(int64_t slot, const Rows& rows, int64_t row, int64_t count) {
    for (int64_t i = 0; !streams_.empty() && i < count; ++i) {
      streams_[slot + i] =
          rows.streams.empty() ? 0 : rows.streams[rows.streams.size() > 1 ? row + i : 0];
    }
  }

  // No episode of the stream holds both a row before `id` and a row from `id` on.
  void Cut(int64_t stream, int64_t id);
  // Cuts the stream of the row in this slot, at that row.
  void CutAt(int64_t slot);

  // `ids` are those of all rows, ascending. `ends` says which of them have an end flag set.
  absl::StatusOr<std::vector<std::vector<int64_t>>> Group(std::span<const int64_t> ids,
                                                          const std::vector<bool>& ends) const;

  // A load cuts every stream.
  void Save(ArchiveWriter& out) const;
  void Load(ArchiveReader& in);

 private:
  int64_t StreamAt(int64_t slot) const { return streams_.empty() ? 0 : streams_[slot]; }

  const Ring& ring_;
  const bool is_on_;
  LargeVector<int64_t> streams_;  // By slot. Empty while every row has been of stream 0.
  int64_t known_from_ = 0;        // Older rows may be of any stream.
  std::set<std::pair<int64_t, int64_t>> cuts_;  // Each is an id and a stream.
  std::set<int64_t> cuts_of_all_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_EDITS_EPISODE_INDEX_H_
