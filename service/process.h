// What a program that runs a server does first.
#ifndef ROLLPACK_SERVICE_PROCESS_H_
#define ROLLPACK_SERVICE_PROCESS_H_

#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>

namespace rollpack {

// The first of the signals that ask for a stop, or 0.
inline std::atomic<int> received_signal = 0;

// ZeroMQ allocates each message, and LibTorch each tensor. Giving that memory back to the kernel
// costs a fault for each page.
inline void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

inline void BecomeServerProcess() {
  for (const int stop : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) {
    // nohup has SIGHUP ignored.
    const auto earlier = std::signal(stop, [](int number) {
      if (received_signal == 0) received_signal = number;
    });
    if (stop == SIGHUP && earlier == SIG_IGN) std::signal(stop, SIG_IGN);
  }
  // Nobody may be reading any more, or a file may reach its limit, and the last save still matters.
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
