#include "bench/learner/round_trip.h"

#include <algorithm>
#include <random>
#include <utility>

#include "learner/inference/module_policy.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<RoundTrip>> RoundTrip::Create(const Model& model, int64_t rows,
                                                             std::shared_ptr<WeightSource> weights,
                                                             const std::shared_ptr<Device>& device,
                                                             const std::string& address,
                                                             Backend& backend) {
  std::unique_ptr<RoundTrip> trip(new RoundTrip);
  ASSIGN_OR_RETURN(Spec observation, Spec::Create({model.input}));
  const EnvSpec env = {std::move(observation), model.layers.back().outputs};
  const int64_t envs = kGroupsPerActor * rows;

  ASSIGN_OR_RETURN(std::unique_ptr<ComputeStream> compute,
                   backend.CreateStream(device, Device::Priority::kHigh));
  ASSIGN_OR_RETURN(
      trip->policy_,
      CreateModulePolicy({.model = model, .env = env, .min_rows = rows, .max_rows = envs},
                         std::move(compute), std::move(weights), trip->timeline_, backend));
  const Rollout rollout = {Config().learner.rollout};
  ReplayOptions replay = {.capacity = 4 * rows * rollout.length,
                          .sampler = Fifo{},
                          .window = rollout,
                          .device = device};
  ASSIGN_OR_RETURN(replay.spec, RecordedSpec(env));
  ASSIGN_OR_RETURN(trip->buffer_, ReplayBuffer::Create(replay));
  ASSIGN_OR_RETURN(trip->server_, Server::Listen({.address = address, .envs = envs, .spec = env}));
  trip->feed_ = std::async(std::launch::async, [&buffer = *trip->buffer_, rows] {
    absl::Status status;
    while (status.ok()) status = buffer.Sample(rows).status();
    buffer.Close();
    return status;
  });
  trip->server_->Start(*trip->buffer_, trip->policy_.get());
  ASSIGN_OR_RETURN(trip->session_,
                   PolicySession::Open({.address = address,
                                        .interruption =
                                            [&feed = trip->feed_] {
                                              return feed.wait_for(std::chrono::seconds(0)) ==
                                                             std::future_status::ready
                                                         ? feed.get()
                                                         : absl::OkStatus();
                                            }},
                                       Hello{}));
  RETURN_IF_ERROR(trip->session_.Declare(env));

  trip->observations_.resize(2 * rows * model.input.elements());
  std::mt19937 random(rows);
  std::ranges::generate(trip->observations_,
                        [&] { return std::normal_distribution<float>()(random); });
  trip->rewards_.resize(rows);
  trip->flags_.resize(rows);
  return trip;
}

RoundTrip::~RoundTrip() {
  if (session_.client != nullptr) session_.client->Leave();
  if (buffer_ != nullptr) buffer_->Close();
}

absl::Status RoundTrip::Go() {
  const size_t floats = observations_.size() / 2;
  Act act = {.sequence = sequence_,
             .observations = {reinterpret_cast<uint8_t*>(&observations_[sequence_ % 2 * floats]),
                              floats * sizeof(float)}};
  if (sequence_++ > 0) {
    act.rewards = rewards_;
    act.terminated = act.truncated = flags_;
  }
  session_.client->Send(act);
  ASSIGN_OR_RETURN(const Actions reply, session_.client->Receive<Actions>());
  return session_.Check(reply, std::ssize(rewards_));
}

}  // namespace rollpack
