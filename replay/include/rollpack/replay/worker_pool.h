// A few threads that help one caller through a long loop.
#ifndef ROLLPACK_REPLAY_WORKER_POOL_H_
#define ROLLPACK_REPLAY_WORKER_POOL_H_

#include <cstdint>
#include <memory>

#include <absl/functional/function_ref.h>

namespace rollpack {

// A loop is divided into shares. The calling thread works too, and runs every share that no helper
// thread has taken. So helpers can sleep between loops at little cost, and a forked child, which
// has no helpers, still finishes. The helpers start with the first loop that is long enough. Only
// one thread may call Run at a time.
class WorkerPool {
 public:
  using Work = absl::FunctionRef<void(int64_t begin, int64_t end)>;

  // `threads` includes the caller. 0 means half the cores that this process may use, clamped to
  // between 2 and 8, but never more than those cores.
  explicit WorkerPool(int64_t threads = 1);
  ~WorkerPool();
  WorkerPool(WorkerPool&&) = default;

  // The number of cores that this process may use.
  static int64_t Cores();

  int64_t threads() const { return threads_; }

  // Calls `work` on ranges that together cover 0 to `count`, and returns when all are done. `bytes`
  // is how much each item copies from a random address, which decides the size of a share.
  void Run(int64_t count, int64_t bytes, Work work);
  // As Run, for items that each take much longer than waking a thread. Each item is one share.
  void RunLongItems(int64_t count, Work work);

 private:
  struct Shared;

  void RunShares(int64_t count, int64_t share_size, int64_t shares_for_all, Work work);

  int64_t threads_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WORKER_POOL_H_
