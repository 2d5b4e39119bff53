#include "rollpack/replay/worker_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace rollpack {
namespace {

// Work is measured in bytes copied. One cache miss takes as long as copying this many bytes.
constexpr int64_t kCacheMissBytes = 256;
constexpr int64_t kShareBytes = 64 << 10;
// A loop with fewer shares would end before a helper woke, so the caller runs it alone.
constexpr int64_t kMinShares = 12;

int64_t DefaultThreads() {
  const int64_t cores = WorkerPool::Cores();
  return std::min(cores, std::clamp<int64_t>(cores / 2, 2, 8));
}

}  // namespace

// The state that the caller shares with the helpers. It has no mutex, as a fork could leave a mutex
// locked.
struct WorkerPool::Shared {
  std::atomic<uint32_t> generation = 0;
  std::atomic<bool> closed = false;
  std::atomic<int64_t> untaken = 0;
  std::atomic<int32_t> unfinished = 0;
  // With more untaken shares than this, it is worth waking every helper.
  std::atomic<int64_t> shares_for_all = 0;
  // The current loop. A helper may read these members only after it has taken a share.
  const Work* work = nullptr;
  int64_t count = 0;
  int64_t shares = 0;
  int64_t share_size = 0;

  void TakeShares() {
    for (int64_t left = untaken; left > 0;) {
      if (!untaken.compare_exchange_weak(left, left - 1)) continue;
      const int64_t begin = (shares - left) * share_size;
      (*work)(begin, std::min(count, begin + share_size));
      if (--unfinished == 0) unfinished.notify_one();
      left = untaken;
    }
  }

  void RunHelper() {
    for (uint32_t seen = generation; !closed; seen = generation) {
      // The caller wakes only one helper, which wakes the rest if enough work remains.
      if (untaken > shares_for_all) generation.notify_all();
      TakeShares();
      generation.wait(seen);
    }
  }
};

int64_t WorkerPool::Cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

WorkerPool::WorkerPool(int64_t threads) : threads_(threads > 0 ? threads : DefaultThreads()) {}

WorkerPool::~WorkerPool() {
  if (shared_ == nullptr) return;
  shared_->closed = true;
  ++shared_->generation;
  shared_->generation.notify_all();
}

void WorkerPool::Run(int64_t count, int64_t bytes, Work work) {
  const int64_t share_size = std::max<int64_t>(kShareBytes / (bytes + kCacheMissBytes), 1);
  if (count * (bytes + kCacheMissBytes) < kMinShares * kShareBytes) return work(0, count);
  RunShares(count, share_size, kMinShares / 2, work);
}

void WorkerPool::RunLongItems(int64_t count, Work work) { RunShares(count, 1, 1, work); }

void WorkerPool::RunShares(int64_t count, int64_t share_size, int64_t shares_for_all, Work work) {
  const int64_t shares = (count + share_size - 1) / share_size;
  if (threads_ == 1 || shares < 2) {
    work(0, count);
    return;
  }
  if (shared_ == nullptr) {
    shared_ = std::make_shared<Shared>();
    for (int64_t i = 1; i < threads_; ++i)
      std::thread([at = shared_] { at->RunHelper(); }).detach();
  }
  Shared& shared = *shared_;
  shared.work = &work;
  shared.count = count;
  shared.shares = shares;
  shared.share_size = share_size;
  shared.shares_for_all = shares_for_all;
  shared.unfinished = static_cast<int32_t>(shares);
  shared.untaken = shares;
  ++shared.generation;
  shared.generation.notify_one();
  shared.TakeShares();
  // Each helper has at most one share left to finish. If that takes long, the helper may have lost
  // its core to another thread, so the caller sleeps and frees its own.
  const auto spin_end = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  for (int32_t left = shared.unfinished; left > 0; left = shared.unfinished) {
    if (std::chrono::steady_clock::now() > spin_end) shared.unfinished.wait(left);
  }
}

}  // namespace rollpack
