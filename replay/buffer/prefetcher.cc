#include "rollpack/prefetcher.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "replay/buffer/buffer_state.h"
#include "rollpack/schema/status.h"

namespace rollpack {

struct Prefetcher::State {
  void Run(ReplayBuffer& buffer, int64_t size, int64_t depth, std::optional<double> beta,
           const std::stop_token& stop);

  OwnerProcess owner;
  std::mutex mutex;  // Guards `ready` and `end_status`.
  std::condition_variable changed;
  std::deque<Batch> ready;
  absl::Status end_status;  // Why no more batches will come.
  std::jthread thread;
};

Prefetcher::Prefetcher(ReplayBuffer& buffer, int64_t size, int64_t depth,
                       std::optional<double> beta)
    : buffer_(buffer), state_(std::make_unique<State>()) {
  state_->thread = std::jthread([=, &buffer, state = state_.get()](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "feed");
    state->Run(buffer, size, std::max<int64_t>(depth, 1), beta, stop);
  });
}

Prefetcher::~Prefetcher() {
  Stop();
  state_->owner.AbandonInChild(state_);
}

void Prefetcher::State::Run(ReplayBuffer& buffer, int64_t size, int64_t depth,
                            std::optional<double> beta, const std::stop_token& stop) {
  const std::stop_callback wake(stop, [&] {
    const std::lock_guard lock(mutex);
    changed.notify_all();
  });
  std::unique_lock lock(mutex);
  while (end_status.ok()) {
    changed.wait(lock, [&] { return stop.stop_requested() || std::ssize(ready) < depth; });
    lock.unlock();
    absl::StatusOr<Batch> batch = stop.stop_requested()
                                      ? absl::OutOfRangeError("prefetching was stopped")
                                      : buffer.Fetch(size, beta, {}, stop);
    lock.lock();
    if (batch.ok()) {
      ready.push_back(*std::move(batch));
    } else {
      end_status = batch.status();
    }
    changed.notify_all();
  }
}

absl::Status Prefetcher::Await(Timeout timeout) {
  // The next batch may be waiting for rows whose download was rejected. Only the user's call may
  // take that deferred error, not the prefetching thread, so this wait polls for it.
  constexpr std::chrono::duration<double> kPollInterval(0.05);
  State& state = *state_;
  RETURN_IF_ERROR(state.owner.Check(
      "these batches were begun before this process was forked; ask the buffer for new ones"));
  const Deadline deadline(timeout);
  const auto has_result = [&] { return !state.ready.empty() || !state.end_status.ok(); };
  std::unique_lock lock(state.mutex, std::defer_lock);
  for (;; lock.unlock()) {
    RETURN_IF_ERROR(buffer_.state_->TakeDeferredError());
    lock.lock();
    if (deadline.NoLaterThan(kPollInterval).Wait(state.changed, lock, has_result)) break;
    if (deadline.passed()) return absl::DeadlineExceededError("no batch came in time");
  }
  return state.ready.empty() ? state.end_status : absl::OkStatus();
}

absl::StatusOr<Batch> Prefetcher::Next(Stream stream, Timeout timeout) {
  State& state = *state_;
  std::unique_lock lock(state.mutex, std::defer_lock);
  for (;; lock.unlock()) {  // Another thread may take the batch first.
    RETURN_IF_ERROR(Await(timeout));
    lock.lock();
    if (!state.ready.empty()) break;
  }
  Batch batch = std::move(state.ready.front());
  state.ready.pop_front();
  lock.unlock();
  state.changed.notify_all();
  RETURN_IF_ERROR(buffer_.Deliver(batch, stream));
  return batch;
}

void Prefetcher::Stop() {
  State& state = *state_;
  if (!state.owner.is_current()) return;
  state.thread.request_stop();
  if (state.thread.joinable()) state.thread.join();
  const std::lock_guard lock(state.mutex);
  for (; !state.ready.empty(); state.ready.pop_back()) buffer_.PutBack(state.ready.back());
}

}  // namespace rollpack
