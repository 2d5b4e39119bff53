#include "learner/evaluate_saved.h"

#include <utility>

#include "learner/checkpoint.h"
#include "learner/frozen_weights.h"
#include "learner/setup.h"
#include "learner/torch_learner.h"
#include "schema/files.h"
#include "schema/status.h"

namespace rollpack {

absl::StatusOr<Evaluation> EvaluateSaved(const EvaluateOptions& options) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(options.policy));
  const absl::StatusOr<Checkpoint> saved = DecodeCheckpoint(bytes);
  RETURN_IF_ERROR(About("cannot read " + Quote(options.policy.string()), saved.status()));
  // The device that it trained on need not be here, and the run may have had no evaluation.
  Config base = saved->config;
  base.eval = {.max_steps = saved->config.eval.max_steps};
  if (saved->config.eval.episodes > 0) base.eval.episodes = saved->config.eval.episodes;
  ASSIGN_OR_RETURN(const Config config,
                   ParseConfig(FormatConfig(base), "its configuration", options.overrides));
  if (config.eval.episodes == 0) return Invalid("eval.episodes: got 0, expected 1 or more");
  ASSIGN_OR_RETURN(const Plan plan, Plan::For(saved->config, saved->env));
  const Model& model = plan.models[plan.policy()];
  std::vector<float> weights(model.size());
  for (const Parameter& parameter : model.parameters()) {
    RETURN_IF_ERROR(ReadArray(saved->arrays, parameter.name, parameter.shape,
                              std::span(weights).subspan(parameter.offset, parameter.size)));
  }

  const auto device =
      OpenTorchDevice(config.eval.device == "learner" ? "auto" : config.eval.device, config);
  RETURN_IF_ERROR(About("eval.device", device.status()));
  SetTorchThreads(static_cast<int>(config.learner.threads));
  ASSIGN_OR_RETURN(const std::shared_ptr<Device> host, Device::Open("cpu"));
  ASSIGN_OR_RETURN(
      const auto frozen,
      FrozenWeights::Create(host, *device, std::ssize(std::as_bytes(std::span(weights)))));
  RETURN_IF_ERROR(frozen->Freeze(weights.data(), saved->progress.batches, nullptr));
  ASSIGN_OR_RETURN(std::unique_ptr<Lane> lane, OpenLane(*device, Device::Priority::kNormal));
  Timeline timeline;
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Policy> policy,
      CreateFrozenPolicy(config, saved->env, model, std::move(lane), frozen, timeline));

  ServerOptions serving = ServerOptionsFor(config, saved->progress.batches);
  serving.address = options.address;
  serving.spec = saved->env;
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Listen(std::move(serving)));
  RETURN_IF_ERROR(server->StartEvaluator(*policy));
  server->Evaluate(config.eval.episodes, config.eval.max_steps);
  options.on_listening(server->address(), (*device)->name());
  ASSIGN_OR_RETURN(Report report,
                   Await(*server, options.interruption, [&] { return server->TakeReport(); }));
  return Evaluation{saved->progress.ledger.trained, std::move(report)};
}

}  // namespace rollpack
