#include "replay/workers.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>

namespace rollpack {
namespace {

// Work is measured in bytes copied. A cache miss takes as long as this many.
constexpr int64_t kMiss = 256;
constexpr int64_t kShare = 64 << 10;
// With fewer shares, the loop has ended before a helper wakes.
constexpr int64_t kLeastShares = 12;

int64_t DefaultThreads() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return std::min(cores, std::clamp(cores / 2, 2, 8));
}

}  // namespace

// It has no mutex, which a fork could leave locked.
struct Workers::Shared {
  std::atomic<uint32_t> bell = 0;
  std::atomic<bool> closed = false;
  std::atomic<int64_t> untaken = 0;
  std::atomic<int64_t> unfinished = 0;
  // The loop, which may be read by whoever has taken a share of it.
  const Work* work = nullptr;
  int64_t count = 0;
  int64_t shares = 0;
  int64_t share_size = 0;

  void TakeShares() {
    for (int64_t left = untaken; left > 0;) {
      if (!untaken.compare_exchange_weak(left, left - 1)) continue;
      const int64_t begin = (shares - left) * share_size;
      (*work)(begin, std::min(count, begin + share_size));
      --unfinished;
      left = untaken;
    }
  }

  void Help() {
    for (uint32_t heard = bell; !closed; heard = bell) {
      if (untaken > kLeastShares / 2) bell.notify_all();  // The caller wakes only one.
      TakeShares();
      bell.wait(heard);
    }
  }
};

Workers::Workers(int64_t threads) : threads_(threads > 0 ? threads : DefaultThreads()) {}

Workers::~Workers() {
  if (shared_ == nullptr) return;
  shared_->closed = true;
  ++shared_->bell;
  shared_->bell.notify_all();
}

void Workers::Run(int64_t count, int64_t bytes, Work work) {
  const int64_t share_size = std::max<int64_t>(kShare / (bytes + kMiss), 1);
  const int64_t shares = (count + share_size - 1) / share_size;
  if (threads_ == 1 || shares < 2 || count * (bytes + kMiss) < kLeastShares * kShare) {
    work(0, count);
    return;
  }
  if (shared_ == nullptr) {
    shared_ = std::make_shared<Shared>();
    for (int64_t i = 1; i < threads_; ++i) std::thread([at = shared_] { at->Help(); }).detach();
  }
  Shared& shared = *shared_;
  shared.work = &work;
  shared.count = count;
  shared.shares = shares;
  shared.share_size = share_size;
  shared.unfinished = shares;
  shared.untaken = shares;
  ++shared.bell;
  shared.bell.notify_one();
  shared.TakeShares();
  while (shared.unfinished > 0) std::this_thread::yield();  // For one share at most.
}

}  // namespace rollpack
