// An Insert or an Update that owns its data. The client keeps a write until it is acknowledged, and
// the server keeps it until it is applied.
#ifndef ROLLPACK_SERVICE_PENDING_WRITE_H_
#define ROLLPACK_SERVICE_PENDING_WRITE_H_

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include <zmq.hpp>

#include "rollpack/schema/checks.h"

namespace rollpack {

struct PendingWrite {
  uint64_t sequence = 0;
  Spec fields;  // Empty for an Update.
  int64_t rows = 0;
  std::vector<int64_t> streams_or_ids;  // The streams of new rows, or the ids of stored rows.
  std::vector<double> priorities;
  zmq::message_t block;
  bool rewrites = false;  // It is an Insert that has ids.

  static PendingWrite Of(const Insert& insert, zmq::message_t block) {
    const std::span<const int64_t> numbers = insert.ids.empty() ? insert.streams : insert.ids;
    return {insert.sequence,
            insert.fields,
            insert.rows,
            {numbers.begin(), numbers.end()},
            {insert.priorities.begin(), insert.priorities.end()},
            std::move(block),
            !insert.ids.empty()};
  }
  static PendingWrite Of(const Update& update) {
    return {update.sequence,
            {},
            0,
            {update.ids.begin(), update.ids.end()},
            {update.priorities.begin(), update.priorities.end()},
            {}};
  }

  // The message's spans point into this write. An Insert is followed by `block`.
  Message ToMessage(bool ack_may_wait = false) const {
    if (fields.size() == 0) return Update{sequence, streams_or_ids, priorities};
    if (rewrites) return Insert{sequence, fields, rows, {}, {}, ack_may_wait, streams_or_ids};
    return Insert{sequence, fields, rows, streams_or_ids, priorities, ack_may_wait};
  }

  bool adds_rows() const { return fields.size() > 0 && !rewrites; }
  int64_t bytes() const {
    return WriteBytes(static_cast<int64_t>(block.size()), streams_or_ids, priorities);
  }
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_PENDING_WRITE_H_
