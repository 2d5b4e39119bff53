// The CPU time of a learner's threads, by their job.
#ifndef ROLLPACK_LEARNER_METRICS_THREAD_TIMES_H_
#define ROLLPACK_LEARNER_METRICS_THREAD_TIMES_H_

#include <map>
#include <string>

namespace rollpack {

// Seconds by job: "socket", "inference", "feed", "zeromq", and "training" for every other thread.
// A helper thread has the name of the thread that started it. Threads that have ended are left out.
std::map<std::string, double> CpuSecondsByJob();

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_THREAD_TIMES_H_
