#include "service/inference.h"

#include <cstring>
#include <utility>

#include "schema/status.h"
#include "service/draw.h"

namespace rollpack {

Inference::Inference(EnvSpec spec, Policy& policy, uint64_t seed, std::function<void()> on_answers)
    : spec_(std::move(spec)),
      policy_(policy),
      on_answers_(std::move(on_answers)),
      random_(seed),
      thread_([this] { Run(); }) {}

Inference::~Inference() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  submitted_.notify_one();
}

void Inference::Submit(std::shared_ptr<Group> group) {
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

void Inference::Run() {
  std::vector<std::shared_ptr<Group>> batch;
  absl::Status status;
  while (status.ok()) {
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

    status = Answer(batch, rows);

    lock.lock();
    failure_ = status;
    if (status.ok()) answered_.insert(answered_.end(), batch.begin(), batch.end());
    lock.unlock();
    batch.clear();
    on_answers_();
  }
}

absl::Status Inference::Answer(const std::vector<std::shared_ptr<Group>>& batch, int64_t rows) {
  const Block& request = policy_.Request(rows);
  const Spec& observation = spec_.observation;
  for (size_t i = 0; i < request.spec().size(); ++i) {
    const std::optional<size_t> field = observation.Find(request.spec()[i].name);
    if (!field || observation[*field] != request.spec()[i] || request.rows() < rows) {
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

  ASSIGN_OR_RETURN(const Policy::Probabilities answer, policy_.Answer(rows));
  const bool explores = !answer.sample_probs.empty();
  if (std::ssize(answer.action_probs) < rows * spec_.actions ||
      (explores && std::ssize(answer.sample_probs) < rows * spec_.actions)) {
    return absl::InternalError("the policy gave too few probabilities");
  }
  int64_t first = 0;
  for (const std::shared_ptr<Group>& group : batch) {
    const int64_t count = group->envs() * spec_.actions;
    const auto policy = answer.action_probs.subspan(first, count);
    const auto behaviour =
        explores ? answer.sample_probs.subspan(first, count) : answer.sample_probs;
    group->action_probs.assign(policy.begin(), policy.end());
    group->sample_probs.assign(behaviour.begin(), behaviour.end());
    group->policy_version = answer.version;
    group->answered = DrawActions(*group);
    first += count;
  }
  return absl::OkStatus();
}

absl::Status Inference::DrawActions(Group& group) {
  const std::span<const float> behaviour =
      group.sample_probs.empty() ? group.action_probs : group.sample_probs;
  std::uniform_real_distribution<double> uniform;
  group.actions.resize(group.envs());
  group.log_probs.resize(group.envs());
  for (int64_t env = 0; env < group.envs(); ++env) {
    const std::optional<Drawn> drawn =
        Draw(behaviour.subspan(env * spec_.actions, spec_.actions), uniform(random_));
    if (!drawn) {
      return Invalid("the policy has no valid probabilities for the observation of environment ",
                     env);
    }
    group.actions[env] = drawn->action;
    group.log_probs[env] = drawn->log_prob;
  }
  return absl::OkStatus();
}

}  // namespace rollpack
