#include "service/inference/inference_thread.h"

#include <pthread.h>

#include <algorithm>
#include <bitset>
#include <cstring>
#include <ctime>
#include <utility>

#include "rollpack/schema/status.h"
#include "rollpack/service/server_options.h"

namespace rollpack {
namespace {

double ThreadCpuSeconds() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

InferenceThread::InferenceThread(EnvSpec spec, Policy& policy, uint64_t seed,
                                 std::function<void(size_t)> on_answers)
    : spec_(std::move(spec)),
      policy_(policy),
      on_answers_(std::move(on_answers)),
      action_sampler_(spec_, seed),
      thread_([this] { Run(); }) {}

InferenceThread::~InferenceThread() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  submitted_.notify_one();
}

void InferenceThread::Submit(std::span<const std::shared_ptr<InferenceJob>> jobs) {
  const auto now = std::chrono::steady_clock::now();
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<InferenceJob>& job : jobs) {
    job->submitted = now;
    waiting_rows_ += job->request.rows();
    waiting_.push_back(job);
  }
}

void InferenceThread::Dispatch(size_t socket_thread) {
  std::unique_lock lock(mutex_);
  if (waiting_.empty() || busy_ || !failure_.ok()) return;
  if (waiting_rows_ > policy_.max_quick_rows()) {
    lock.unlock();
    submitted_.notify_one();
    return;
  }
  const double start = ThreadCpuSeconds();
  for (int64_t rows = waiting_rows_; rows > 0 && !busy_ && !waiting_.empty() && failure_.ok();)
    rows -= AnswerWaiting(lock, socket_thread);
  quick_seconds_ += ThreadCpuSeconds() - start;
  // Other socket threads have found the policy busy.
  if (!waiting_.empty()) submitted_.notify_one();
}

absl::Status InferenceThread::Collect(size_t socket_thread,
                                      std::vector<std::shared_ptr<InferenceJob>>& jobs) {
  jobs.clear();
  const std::lock_guard lock(mutex_);
  std::erase_if(answered_, [&](const std::shared_ptr<InferenceJob>& job) {
    if (job->socket_thread == socket_thread) jobs.push_back(job);
    return job->socket_thread == socket_thread;
  });
  return failure_;
}

int64_t InferenceThread::waiting_rows() {
  const std::lock_guard lock(mutex_);
  return waiting_rows_;
}

bool InferenceThread::is_idle() {
  const std::lock_guard lock(mutex_);
  return waiting_.empty() && !busy_;
}

void InferenceThread::Run() {
  pthread_setname_np(pthread_self(), "inference");
  prepared_ = policy_.Prepare(spec_);
  std::unique_lock lock(mutex_);
  busy_ = false;
  while (true) {
    submitted_.wait(lock,
                    [&] { return stopping_ || (!busy_ && !waiting_.empty()) || !failure_.ok(); });
    if (stopping_ || !failure_.ok()) break;
    AnswerWaiting(lock, std::nullopt);
  }
  lock.unlock();
  policy_.Finish();
}

int64_t InferenceThread::AnswerWaiting(std::unique_lock<std::mutex>& lock,
                                       std::optional<size_t> caller) {
  int64_t rows = 0;
  do {
    rows += waiting_.front()->request.rows();
    batch_.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  } while (!waiting_.empty() && rows + waiting_.front()->request.rows() <= policy_.max_rows());
  waiting_rows_ -= rows;
  busy_ = true;
  lock.unlock();

  const absl::Status status = prepared_.ok() ? Answer(batch_, rows) : prepared_;

  lock.lock();
  busy_ = false;
  failure_ = status;
  if (status.ok()) answered_.insert(answered_.end(), batch_.begin(), batch_.end());
  std::bitset<kMaxSocketThreads> to_wake;
  for (const std::shared_ptr<InferenceJob>& job : batch_) to_wake.set(job->socket_thread);
  if (caller) to_wake.reset(*caller);
  batch_.clear();
  if (to_wake.none()) return rows;
  lock.unlock();
  for (size_t i = 0; i < to_wake.size(); ++i) {
    if (to_wake[i]) on_answers_(i);
  }
  lock.lock();
  return rows;
}

absl::Status InferenceThread::FillRequest(const std::vector<std::shared_ptr<InferenceJob>>& batch,
                                          int64_t rows) {
  const Block& request = policy_.Request(rows);
  const Spec& observation = spec_.observation;
  for (size_t i = 0; i < request.spec().size(); ++i) {
    const Field& wanted = request.spec()[i];
    if (wanted == Field{Policy::kStream, {}, DType::kInt64} && request.rows() >= rows) {
      auto to = request.values<int64_t>(Policy::kStream).begin();
      for (const std::shared_ptr<InferenceJob>& job : batch) {
        const PolicyRequest& own = job->request;
        for (int64_t row = 0; row < own.rows(); ++row)
          *to++ = !own.waiting.empty() && own.waiting[row] != 0 ? -1 : own.streams[row];
      }
      continue;
    }
    if ((wanted.name == Policy::kFirst || wanted.name == Policy::kQuery) && wanted.bytes() == 1 &&
        request.rows() >= rows) {
      const bool is_first = wanted.name == Policy::kFirst;
      auto to = request.values<bool>(wanted.name).begin();
      for (const std::shared_ptr<InferenceJob>& job : batch) {
        for (int64_t env = 0; env < job->request.rows(); ++env)
          *to++ = is_first ? job->request.is_first[env] != 0 : job->request.is_query;
      }
      continue;
    }
    const std::optional<size_t> field = observation.Find(wanted.name);
    if (!field || observation[*field] != wanted || request.rows() < rows) {
      return absl::InternalError("the policy's request does not fit the observations");
    }
    const int64_t bytes = observation[*field].bytes();
    std::byte* to = request.data(i);
    for (const std::shared_ptr<InferenceJob>& job : batch) {
      const uint8_t* from = job->request.observations.data() + observation.offset(*field);
      // With one field, the packed rows are already that field's array.
      const int64_t copies = observation.size() == 1 ? 1 : job->request.rows();
      const int64_t size = bytes * job->request.rows() / copies;
      for (int64_t copy = 0; copy < copies; ++copy, to += size)
        std::memcpy(to, from + copy * observation.row_bytes(), size);
    }
  }
  return absl::OkStatus();
}

absl::Status InferenceThread::Answer(const std::vector<std::shared_ptr<InferenceJob>>& batch,
                                     int64_t rows) {
  RETURN_IF_ERROR(FillRequest(batch, rows));
  ASSIGN_OR_RETURN(const Policy::Reply reply, policy_.Answer(rows));
  RETURN_IF_ERROR(action_sampler_.Check(reply, rows));
  int64_t first = 0;
  for (const std::shared_ptr<InferenceJob>& job : batch) {
    job->answer.status = action_sampler_.FillAnswer(reply, first, job->request, job->answer);
    if (policy_.fails_on_bad_answer()) RETURN_IF_ERROR(job->answer.status);
    first += job->request.rows();
  }
  return absl::OkStatus();
}

}  // namespace rollpack
