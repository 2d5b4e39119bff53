// Lets an actor close its environments before a signal ends it.
#ifndef ROLLPACK_ACTORS_STOP_SIGNALS_H_
#define ROLLPACK_ACTORS_STOP_SIGNALS_H_

#include <stop_token>
#include <thread>

namespace rollpack {

// From this object's creation on, SIGINT, SIGTERM and SIGHUP only request a stop on its token.
// SIGUSR2 says that the launcher has died. It also requests a stop, and then kills this process and
// those that the environments started: at this object's destruction, or after 10 s.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  std::stop_token token() const { return stop_.get_token(); }
  // The latest of those signals, or 0.
  static int received();

 private:
  void Watch();

  std::stop_source stop_;
  std::thread watcher_;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_STOP_SIGNALS_H_
