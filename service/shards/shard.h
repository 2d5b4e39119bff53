// One server of a sharded buffer, and whether it answers.
#ifndef ROLLPACK_SERVICE_SHARDS_SHARD_H_
#define ROLLPACK_SERVICE_SHARDS_SHARD_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "rollpack/service/remote_buffer.h"

namespace rollpack {

// The moment at which a call's `max_wait` runs out.
class WaitLimit {
 public:
  using Duration = BufferConnection::Duration;
  explicit WaitLimit(Duration max_wait) : max_wait_(max_wait) {}

  Duration spent() const { return std::chrono::steady_clock::now() - start_; }
  Duration left() const { return std::max(max_wait_ - spent(), Duration(0)); }

 private:
  Duration max_wait_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// A shard is down once it has kept the client waiting for too long, and up again once it answers a
// probe. Errors name the shard.
class Shard {
 public:
  using Answer = BufferConnection::Answer;
  using Duration = BufferConnection::Duration;

  Shard(std::string address, std::unique_ptr<RemoteBuffer> buffer)
      : address_(std::move(address)), buffer_(std::move(buffer)) {}

  const std::string& address() const { return address_; }
  RemoteBuffer& buffer() const { return *buffer_; }
  bool is_up() const { return is_up_; }
  // As of the latest answer. The total is 0 while the shard is down.
  const SamplingMass& mass() const { return mass_; }
  absl::Status Named(const absl::Status& status) const;

  // Requests windows that the shard has ready now, and its mass, for a batch of `batch_size`.
  // `windows` may be 0.
  uint64_t Ask(int64_t windows, int64_t batch_size, std::optional<double> beta = {}) const;
  // Returns the answer, or nothing if the shard is down. The request then stays. An answer has no
  // rows, and the mass allows none, if the shard could not fill it.
  absl::StatusOr<std::optional<Answer>> Take(uint64_t number, const WaitLimit& limit);
  // Calls `wait` with the time that it may take. Returns OK also if the shard is down.
  absl::Status AwaitOrGoDown(const WaitLimit& limit,
                             absl::FunctionRef<absl::Status(Duration)> wait);
  // Call often. It takes a millisecond at most, and no time if the shard is up.
  absl::Status ProbeIfDown();

 private:
  static constexpr Duration kLeastPatience{1};

  std::string address_;
  std::unique_ptr<RemoteBuffer> buffer_;
  SamplingMass mass_;
  bool is_up_ = true;
  Duration silence_{};  // How long the client has waited for the next answer.
  Duration patience_ = kLeastPatience;
  std::optional<uint64_t> probe_;
  std::chrono::steady_clock::time_point next_probe_;
};

using Shards = std::vector<Shard>;

// Row ids are unique among the shards, and say where their rows are.
inline int64_t GlobalId(int64_t id, size_t shard, size_t shards) {
  return static_cast<int64_t>(static_cast<uint64_t>(id) * shards + shard);
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SHARDS_SHARD_H_
