#include "service/inference.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "schema/status.h"

namespace rollpack {

Inference::Inference(EnvSpec spec, Policy& policy, uint64_t seed, std::function<void()> on_answers)
    : spec_(std::move(spec)),
      policy_(policy),
      on_answers_(std::move(on_answers)),
      answers_(spec_, seed),
      thread_([this] { Run(); }) {}

Inference::~Inference() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  submitted_.notify_one();
}

void Inference::Submit(std::shared_ptr<Group> group) {
  group->submitted = std::chrono::steady_clock::now();
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(group));
  }
  submitted_.notify_one();
}

absl::Status Inference::Collect(std::vector<std::shared_ptr<Group>>& groups) {
  groups.clear();
  const std::lock_guard lock(mutex_);
  groups.swap(answered_);
  return failure_;
}

int64_t Inference::waiting_rows() {
  const std::lock_guard lock(mutex_);
  int64_t rows = 0;
  for (const std::shared_ptr<Group>& group : waiting_) rows += group->envs();
  return rows;
}

void Inference::Run() {
  std::vector<std::shared_ptr<Group>> batch;
  const absl::Status prepared = policy_.Prepare(spec_);
  for (absl::Status status; status.ok();) {
    std::unique_lock lock(mutex_);
    submitted_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return;
    int64_t rows = 0;
    do {
      rows += waiting_.front()->envs();
      batch.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    } while (!waiting_.empty() && rows + waiting_.front()->envs() <= policy_.max_rows());
    lock.unlock();

    status = prepared.ok() ? Answer(batch, rows) : prepared;

    lock.lock();
    failure_ = status;
    if (status.ok()) answered_.insert(answered_.end(), batch.begin(), batch.end());
    lock.unlock();
    batch.clear();
    on_answers_();
  }
}

absl::Status Inference::FillRequest(const std::vector<std::shared_ptr<Group>>& batch,
                                    int64_t rows) {
  const Block& request = policy_.Request(rows);
  const Spec& observation = spec_.observation;
  for (size_t i = 0; i < request.spec().size(); ++i) {
    const Field& wanted = request.spec()[i];
    if (wanted == Field{Policy::kStream, {}, DType::kInt64} && request.rows() >= rows) {
      auto to = request.values<int64_t>(Policy::kStream).begin();
      for (const std::shared_ptr<Group>& group : batch)
        to = std::ranges::copy(group->streams, to).out;
      continue;
    }
    if ((wanted.name == Policy::kFirst || wanted.name == Policy::kQuery) && wanted.bytes() == 1 &&
        request.rows() >= rows) {
      const bool is_first = wanted.name == Policy::kFirst;
      auto to = request.values<bool>(wanted.name).begin();
      for (const std::shared_ptr<Group>& group : batch) {
        for (int64_t env = 0; env < group->envs(); ++env)
          *to++ = is_first ? group->IsFirst(env) : group->is_query;
      }
      continue;
    }
    const std::optional<size_t> field = observation.Find(wanted.name);
    if (!field || observation[*field] != wanted || request.rows() < rows) {
      return absl::InternalError("the policy's request does not fit the observations");
    }
    const int64_t bytes = observation[*field].bytes();
    std::byte* to = request.data(i);
    for (const std::shared_ptr<Group>& group : batch) {
      const uint8_t* from = group->observations.data() + observation.offset(*field);
      for (int64_t env = 0; env < group->envs(); ++env, to += bytes) {
        std::memcpy(to, from + env * observation.row_bytes(), bytes);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Inference::Answer(const std::vector<std::shared_ptr<Group>>& batch, int64_t rows) {
  RETURN_IF_ERROR(FillRequest(batch, rows));
  ASSIGN_OR_RETURN(const Policy::Reply reply, policy_.Answer(rows));
  RETURN_IF_ERROR(answers_.Check(reply, rows));
  int64_t first = 0;
  for (const std::shared_ptr<Group>& group : batch) {
    group->answered = answers_.Give(reply, first, *group);
    if (policy_.is_to_blame()) RETURN_IF_ERROR(group->answered);
    first += group->envs();
  }
  return absl::OkStatus();
}

}  // namespace rollpack
