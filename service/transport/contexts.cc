#include "service/transport/contexts.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "rollpack/schema/status.h"

namespace rollpack {

absl::Status CheckDescriptorsAreLeft() {
  constexpr size_t kNeeded = 24;
  std::vector<int> opened;
  absl::Status status;
  while (status.ok() && opened.size() < kNeeded) {
    if (opened.emplace_back(eventfd(0, EFD_CLOEXEC)) < 0)
      status = SystemError("cannot open a connection; close others, or raise `ulimit -n`");
  }
  for (const int descriptor : opened) close(descriptor);
  return status;
}

absl::StatusOr<std::shared_ptr<zmq::context_t>> ContextForClient() {
  // The clients of a context share its I/O thread.
  constexpr int64_t kClientsInAContext = 8;
  struct Newest {
    const pid_t process = getpid();
    std::mutex mutex;
    std::weak_ptr<zmq::context_t> context;
  };
  // A forked child starts afresh, because it has no thread of its parent's contexts.
  static std::atomic<Newest*> of_any_process = nullptr;
  Newest* newest = of_any_process;
  if (newest == nullptr || newest->process != getpid()) {
    auto own = std::make_unique<Newest>();
    if (of_any_process.compare_exchange_strong(newest, own.get())) newest = own.release();
  }
  const std::lock_guard lock(newest->mutex);
  RETURN_IF_ERROR(CheckDescriptorsAreLeft());
  std::shared_ptr<zmq::context_t> context = newest->context.lock();
  if (context == nullptr || context.use_count() > kClientsInAContext)
    newest->context = context = std::make_shared<zmq::context_t>();
  return context;
}

}  // namespace rollpack
