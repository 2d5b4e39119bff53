// Process-wide set-up for the programs that run a server.
#ifndef ROLLPACK_SERVICE_PROCESS_H_
#define ROLLPACK_SERVICE_PROCESS_H_

#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>

namespace rollpack {

// The first stop signal that the process received, or 0 if there was none.
inline std::atomic<int> received_signal = 0;

// Makes malloc keep freed memory. ZeroMQ allocates for every message and LibTorch for every tensor,
// and memory that went back to the kernel costs a page fault per page when it is used again.
inline void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

inline void BecomeServerProcess() {
  for (const int stop : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) {
    // Under nohup, SIGHUP is ignored and must stay ignored.
    const auto earlier = std::signal(stop, [](int number) {
      if (received_signal == 0) received_signal = number;
    });
    if (stop == SIGHUP && earlier == SIG_IGN) std::signal(stop, SIG_IGN);
  }
  // A closed pipe or a file size limit must not kill the process before its final save.
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  KeepFreedMemory();
  // Each peer takes a descriptor, and the usual soft limit is 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_PROCESS_H_
