#include "rollpack/actors/stop_signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>

namespace rollpack {
namespace {

constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP, SIGUSR2};

pid_t actor_process = 0;
std::atomic<int> last_signal = 0;
std::atomic<bool> is_orphan = false;
std::atomic<bool> has_ended = false;
sem_t changed;  // A signal handler may post to a semaphore, but may not request a stop.

void EndBy(int number) {
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void OnSignal(int number) {
  if (getpid() != actor_process) return EndBy(number);  // An environment has forked a worker.
  last_signal = number;
  if (number == SIGUSR2) is_orphan = true;
  sem_post(&changed);
}

}  // namespace

StopSignals::StopSignals() {
  actor_process = getpid();
  sem_init(&changed, 0, 0);
  for (const int number : kStopSignals) {
    // Under nohup, SIGHUP is ignored and must stay ignored.
    if (std::signal(number, OnSignal) == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);
  }
  watcher_ = std::thread([this] { Watch(); });
}

void StopSignals::Watch() {
  while (!has_ended && !is_orphan) {
    sem_wait(&changed);
    if (last_signal != 0) stop_.request_stop();
  }
  if (!is_orphan) return;
  stop_.request_stop();
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  while (!has_ended && std::chrono::steady_clock::now() < end)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  // The launcher made this process the leader of a group of its own.
  kill(getpgrp() == actor_process ? 0 : actor_process, SIGKILL);
}

StopSignals::~StopSignals() {
  has_ended = true;
  sem_post(&changed);
  watcher_.join();
}

int StopSignals::received() { return last_signal; }

}  // namespace rollpack
