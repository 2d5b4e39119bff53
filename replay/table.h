// A store, a window and a sampler, kept in step. Single-threaded: the buffer locks and waits.
#ifndef ROLLPACK_REPLAY_TABLE_H_
#define ROLLPACK_REPLAY_TABLE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "replay/ring.h"
#include "replay/sampler.h"
#include "replay/store.h"
#include "replay/window.h"
#include "rollpack/replay_options.h"

namespace rollpack {

class Table {
 public:
  enum class Room : uint8_t {
    kNow,
    kAfterSample,  // A sample of the wanted size can be drawn, and will make room.
    kNever,        // Neither these rows nor that sample can go ahead without the other.
  };

  static absl::StatusOr<std::unique_ptr<Table>> Create(const ReplayOptions& options);

  // The fields of a batch, with the window's length as their first axis.
  const Spec& batch_spec() const { return batch_spec_; }
  bool is_queue() const { return is_queue_; }

  absl::Status CheckRows(const Rows& rows) const;
  absl::Status CheckSample(int64_t count) const;

  // If a queue is full but cannot fill a sample of `wanted` windows, drops the waiting rows of the
  // streams that have been silent longest.
  Room MakeRoom(int64_t rows, int64_t wanted);
  // Needs checked rows and Room::kNow. `ids` is empty or receives the rows' ids.
  void Add(const Rows& rows, std::span<int64_t> ids);
  void CloseStream(int64_t stream);

  int64_t ready() const { return sampler_->size(); }
  bool CanSample(int64_t count) const { return sampler_->CanDraw(count); }
  // Chooses `to.rows()` windows, and writes their first ids and their rows.
  void Sample(std::span<int64_t> ids, const Block& to);

  ReplayStats stats() const;

 private:
  Table(const ReplayOptions& options, int64_t length, Spec batch_spec, Store store);
  void Erase(int64_t id);
  int64_t DropWaitingRows(int64_t stream);

  Spec spec_;
  Spec batch_spec_;
  bool is_queue_;
  Ring ring_;
  Store store_;
  Window window_;
  std::unique_ptr<Sampler> sampler_;
  ReplayStats counts_;
  std::vector<int64_t> row_ids_;  // Scratch for Sample.
  std::vector<int64_t> slots_;    // Likewise.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_TABLE_H_
