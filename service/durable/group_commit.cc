#include "service/durable/group_commit.h"

#include <pthread.h>

#include <chrono>
#include <utility>

namespace rollpack {

GroupCommit::GroupCommit() : thread_(std::bind_front(&GroupCommit::Run, this)) {}

void GroupCommit::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "log");
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty() && health_.ok(); })) {
    std::vector<LogRecord> group = std::exchange(waiting_, {});
    const int64_t position = submitted_;
    const int64_t bytes = waiting_bytes_;
    lock.unlock();
    const auto start = std::chrono::steady_clock::now();
    const absl::Status appended = file_->Append(group);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    group.clear();
    lock.lock();
    health_.Update(appended);
    if (appended.ok()) {
      committed_ = position;
      waiting_bytes_ -= bytes;
      stats_ = {stats_.bytes + bytes, stats_.commits + 1, stats_.seconds + took.count()};
    }
    changed_.notify_all();
    if (listener_) listener_();
  }
}

void GroupCommit::SwitchTo(LogFile file) {
  const std::lock_guard lock(mutex_);
  file_ = std::move(file);
  stats_.bytes = 0;
}

void GroupCommit::Submit(std::vector<LogRecord>& records, int64_t position) {
  const std::lock_guard lock(mutex_);
  for (LogRecord& record : records) {
    waiting_bytes_ += record.file_bytes();
    waiting_.push_back(std::move(record));
  }
  records.clear();
  submitted_ = position;
  changed_.notify_all();
}

void GroupCommit::Await() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return waiting_bytes_ == 0 || !health_.ok(); });
}

void GroupCommit::Fail(const absl::Status& why) {
  const std::lock_guard lock(mutex_);
  health_.Update(why);
}

absl::Status GroupCommit::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

void GroupCommit::SetListener(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

LogStats GroupCommit::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

}  // namespace rollpack
