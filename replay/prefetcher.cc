#include "rollpack/prefetcher.h"

#include <algorithm>
#include <utility>

#include "replay/buffer_state.h"
#include "schema/status.h"

namespace rollpack {

Prefetcher::Prefetcher(ReplayBuffer& buffer, int64_t size, int64_t depth,
                       std::optional<double> beta)
    : buffer_(buffer), thread_([=, this](const std::stop_token& stop) {
        Run(size, std::max<int64_t>(depth, 1), beta, stop);
      }) {}

Prefetcher::~Prefetcher() { Stop(); }

void Prefetcher::Run(int64_t size, int64_t depth, std::optional<double> beta,
                     const std::stop_token& stop) {
  const std::stop_callback wake(stop, [&] {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  });
  std::unique_lock lock(mutex_);
  while (end_.ok()) {
    changed_.wait(lock, [&] { return stop.stop_requested() || std::ssize(ready_) < depth; });
    lock.unlock();
    absl::StatusOr<Batch> batch = stop.stop_requested()
                                      ? absl::OutOfRangeError("prefetching was stopped")
                                      : buffer_.Fetch(size, beta, {}, stop);
    lock.lock();
    if (batch.ok()) {
      ready_.push_back(*std::move(batch));
    } else {
      end_ = batch.status();
    }
    changed_.notify_all();
  }
}

absl::StatusOr<Batch> Prefetcher::Next(Stream stream, Timeout timeout) {
  // The batch may wait for rows that were refused on arrival, which only the caller may be told.
  constexpr std::chrono::duration<double> kPatience(0.05);
  const Deadline deadline(timeout);
  const auto came = [&] { return !ready_.empty() || !end_.ok(); };
  std::unique_lock lock(mutex_, std::defer_lock);
  for (;; lock.unlock()) {
    RETURN_IF_ERROR(buffer_.state_->TakeRefusal());
    lock.lock();
    if (deadline.AtMost(kPatience).Wait(changed_, lock, came)) break;
    if (deadline.passed()) return absl::DeadlineExceededError("no batch came in time");
  }
  if (ready_.empty()) return end_;
  Batch batch = std::move(ready_.front());
  ready_.pop_front();
  lock.unlock();
  changed_.notify_all();
  RETURN_IF_ERROR(buffer_.Deliver(batch, stream));
  return batch;
}

void Prefetcher::Stop() {
  thread_.request_stop();
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(mutex_);
  for (; !ready_.empty(); ready_.pop_back()) buffer_.PutBack(ready_.back());
}

}  // namespace rollpack
