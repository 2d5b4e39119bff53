// Lets an object notice that a fork has copied it into a child process.
//
// The rule for forks: a CPU buffer becomes the child's own copy (replay/buffer/forks.cc). Whatever
// needs a thread, a socket or a GPU stays the parent's. In the child, its methods fail at once with
// Check, and its destructor leaves it alone with AbandonInChild.
#ifndef ROLLPACK_REPLAY_OWNER_PROCESS_H_
#define ROLLPACK_REPLAY_OWNER_PROCESS_H_

#include <pthread.h>

#include <cstdint>
#include <memory>

#include <absl/status/status.h>

namespace rollpack {

// Remembers the process in which it was constructed, the owner process. is_current makes no system
// call.
class OwnerProcess {
 public:
  OwnerProcess() {
    [[maybe_unused]] static const int registered =
        pthread_atfork(nullptr, nullptr, [] { ++forks; });
  }

  bool is_current() const { return forks_at_creation_ == forks; }

  // Fails in a forked child. `advice` says what cannot be used there, and what to do instead.
  absl::Status Check(const char* advice) const {
    return is_current() ? absl::OkStatus() : absl::FailedPreconditionError(advice);
  }

  // In a forked child, leaks `shared_with_threads`. The child has none of its parent's other
  // threads, so a destructor that waits for those threads would never return.
  template <typename T>
  void AbandonInChild(std::unique_ptr<T>& shared_with_threads) const {
    if (!is_current()) [[maybe_unused]]
      const T* const abandoned = shared_with_threads.release();
  }

 private:
  // How many forks lie between the first process and this process. Only a new child writes the
  // count, while the child has just one thread.
  static inline int64_t forks = 0;

  int64_t forks_at_creation_ = forks;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_OWNER_PROCESS_H_
