#include "service/shards/shard_writes.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "rollpack/schema/block_layout.h"
#include "rollpack/schema/status.h"

namespace rollpack {

void ShardWrites::Clear() {
  for (Part& part : parts_) {
    part.positions.clear();
    part.numbers.clear();
    part.priorities.clear();
  }
}

void ShardWrites::SplitByIds(std::span<const int64_t> ids) {
  const int64_t shards = std::ssize(parts_);
  for (int64_t row = 0; row < std::ssize(ids); ++row) {
    // No shard has a negative id. The first gets to say so.
    Part& part = parts_[ids[row] < 0 ? 0 : ids[row] % shards];
    part.positions.push_back(row);
    part.numbers.push_back(ids[row] < 0 ? ids[row] : ids[row] / shards);
  }
}

void ShardWrites::SplitByStreams(std::span<const int64_t> streams, int64_t rows) {
  const auto part_of = [&](int64_t stream) -> Part& {
    return parts_[(first_shard_ + static_cast<uint64_t>(stream)) % parts_.size()];
  };
  if (streams.size() <= 1) {
    Part& part = part_of(streams.empty() ? 0 : streams[0]);
    part.positions.resize(rows);
    std::iota(part.positions.begin(), part.positions.end(), 0);
    part.numbers.assign(streams.begin(), streams.end());
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    Part& part = part_of(streams[row]);
    part.positions.push_back(row);
    part.numbers.push_back(streams[row]);
  }
}

// The shards that are up take turns, and a small add is not cut, as each message has a cost.
void ShardWrites::SplitEvenly(int64_t rows) {
  constexpr int64_t kLeastRows = 64;
  const int64_t up = std::ranges::count_if(shards_, &Shard::is_up);
  const int64_t pieces = std::clamp<int64_t>(rows / kLeastRows, 1, std::max<int64_t>(up, 1));
  for (int64_t piece = 0; piece < pieces; ++piece) {
    do {
      next_shard_ = (next_shard_ + 1) % shards_.size();
    } while (up > 0 && !shards_[next_shard_].is_up());
    std::vector<int64_t>& positions = parts_[next_shard_].positions;
    const int64_t first = rows * piece / pieces;
    positions.resize(rows * (piece + 1) / pieces - first);
    std::iota(positions.begin(), positions.end(), first);
  }
}

void ShardWrites::AddPriorities(std::span<const double> priorities) {
  for (Part& part : parts_) {
    if (priorities.size() <= 1) {
      part.priorities.assign(priorities.begin(), priorities.end());
      continue;
    }
    for (const int64_t row : part.positions) part.priorities.push_back(priorities[row]);
  }
}

absl::Status ShardWrites::Add(const Insert& insert, BufferConnection::FillBlock fill,
                              bool follows_streams, const WaitLimit& limit) {
  Clear();
  const bool rewrites = !insert.ids.empty();
  const bool is_free = !rewrites && insert.streams.empty() && !follows_streams;
  if (rewrites) {
    SplitByIds(insert.ids);
  } else if (is_free) {
    SplitEvenly(insert.rows);
  } else {
    SplitByStreams(insert.streams, insert.rows);
  }
  AddPriorities(insert.priorities);
  Insert own = {.fields = insert.fields};
  const auto select = [&](const Part& part) {
    own.rows = std::ssize(part.positions);
    (rewrites ? own.ids : own.streams) = part.numbers;
    own.priorities = part.priorities;
    return own.rows > 0;
  };
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (select(parts_[i]))
      RETURN_IF_ERROR(shards_[i].Named(shards_[i].buffer().AwaitRoomFor(own, limit.left())));
  }
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (!select(parts_[i])) continue;
    zmq::message_t block(BlockOffsets(own.fields, own.rows).back());
    fill(block.data<std::byte>(),
         own.rows == insert.rows ? std::span<const int64_t>() : parts_[i].positions);
    shards_[i].buffer().QueueWrite(PendingWrite::Of(own, std::move(block)));
  }
  return absl::OkStatus();
}

absl::Status ShardWrites::UpdatePriorities(const Update& update, const WaitLimit& limit) {
  Clear();
  SplitByIds(update.ids);
  AddPriorities(update.priorities);
  const auto own = [&](size_t i) { return Update{0, parts_[i].numbers, parts_[i].priorities}; };
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (!parts_[i].positions.empty())
      RETURN_IF_ERROR(shards_[i].Named(shards_[i].buffer().AwaitRoomFor(own(i), limit.left())));
  }
  for (size_t i = 0; i < shards_.size(); ++i) {
    if (!parts_[i].positions.empty()) shards_[i].buffer().QueueWrite(PendingWrite::Of(own(i)));
  }
  return absl::OkStatus();
}

}  // namespace rollpack
