#include "service/inference.h"

#include <algorithm>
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
  const auto is_short = [&](std::span<const float> array) {
    return std::ssize(array) < rows * spec_.actions;
  };
  if (spec_.is_continuous() ? is_short(reply.mean) || is_short(reply.log_std)
                            : is_short(reply.action_probs) ||
                                  (!reply.sample_probs.empty() && is_short(reply.sample_probs))) {
    return absl::InternalError("the policy gave too few probabilities");
  }
  int64_t first = 0;
  for (const std::shared_ptr<Group>& group : batch) {
    group->policy_version = reply.version;
    group->log_probs.resize(group->envs());
    const std::optional<int64_t> bad = spec_.is_continuous() ? DrawValues(reply, first, *group)
                                                             : DrawChoices(reply, first, *group);
    group->answered =
        bad ? Invalid("the policy has no valid probabilities for the observation of environment ",
                      *bad)
            : absl::OkStatus();
    first += group->envs();
  }
  return absl::OkStatus();
}

std::optional<int64_t> Inference::DrawChoices(const Policy::Reply& reply, int64_t first,
                                              Group& group) {
  const auto keep = [&](std::span<const float> all, std::vector<float>& own) {
    if (!all.empty()) all = all.subspan(first * spec_.actions, group.envs() * spec_.actions);
    own.assign(all.begin(), all.end());
  };
  keep(reply.action_probs, group.action_probs);
  keep(reply.sample_probs, group.sample_probs);
  const std::span<const float> behaviour =
      group.sample_probs.empty() ? group.action_probs : group.sample_probs;
  std::uniform_real_distribution<double> uniform;
  group.actions.resize(group.envs());
  for (int64_t env = 0; env < group.envs(); ++env) {
    const std::optional<Drawn> drawn =
        Draw(behaviour.subspan(env * spec_.actions, spec_.actions), uniform(random_));
    if (!drawn) return env;
    group.actions[env] = drawn->action;
    group.log_probs[env] = drawn->log_prob;
  }
  return std::nullopt;
}

std::optional<int64_t> Inference::DrawValues(const Policy::Reply& reply, int64_t first,
                                             Group& group) {
  const int64_t width = spec_.actions;
  std::normal_distribution<double> normal;
  group.values.resize(group.envs() * width);
  for (int64_t env = 0; env < group.envs(); ++env) {
    const std::optional<float> log_prob = DrawGaussian(
        reply.mean.subspan((first + env) * width), reply.log_std.subspan((first + env) * width),
        [&] { return normal(random_); }, std::span(group.values).subspan(env * width, width));
    if (!log_prob) return env;
    group.log_probs[env] = *log_prob;
  }
  return std::nullopt;
}

}  // namespace rollpack
