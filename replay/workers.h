// A few threads that help one caller through a long loop.
#ifndef ROLLPACK_REPLAY_WORKERS_H_
#define ROLLPACK_REPLAY_WORKERS_H_

#include <cstdint>
#include <memory>

#include <absl/functional/function_ref.h>

namespace rollpack {

// The caller works too, and takes every share that no helper has come for. So helpers may sleep
// between loops at little cost, and a forked child, which has none, still finishes. They start with
// the first loop that is long enough. Serves one caller at a time.
class Workers {
 public:
  using Work = absl::FunctionRef<void(int64_t begin, int64_t end)>;

  // `threads` includes the caller. 0 is half the cores that this process may use, from 2 to 8.
  explicit Workers(int64_t threads = 1);
  ~Workers();
  Workers(Workers&&) = default;

  int64_t threads() const { return threads_; }

  // Calls `work` on ranges that together cover 0 to `count`. Each item copies `bytes` from a
  // random place.
  void Run(int64_t count, int64_t bytes, Work work);

 private:
  struct Shared;

  int64_t threads_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WORKERS_H_
