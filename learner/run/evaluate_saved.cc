#include <utility>

#include "learner/checkpoint/checkpoint.h"
#include "learner/inference/frozen_weights.h"
#include "learner/inference/module_policy.h"
#include "learner/metrics/reports.h"
#include "learner/run/setup.h"
#include "rollpack/learner/run.h"
#include "rollpack/schema/status.h"

namespace rollpack {

namespace {

// Reads the policy's flat weights. Memory grows only by the size of each saved array, so a file
// that declares huge layers cannot exhaust memory.
absl::StatusOr<std::vector<float>> ReadWeights(const Model& model, const Arrays& arrays) {
  std::vector<float> weights;
  for (const Parameter& parameter : model.parameters()) {
    const auto saved = arrays.find(parameter.name);
    const int64_t size =
        saved == arrays.end() ? 0 : std::min(std::ssize(saved->second.values), parameter.size);
    weights.resize(parameter.offset + size);
    RETURN_IF_ERROR(
        ReadArray(arrays, parameter.name, parameter.shape, std::span(weights).last(size)));
    if (size != parameter.size)
      return Invalid("the checkpoint's ", parameter.name, " is cut short");
  }
  weights.resize(model.size());
  return weights;
}

absl::Status CheckSameEncoder(const Model& saved, const UserEncoder* given) {
  const auto shapes = [](const UserEncoder& encoder) {
    std::map<std::string, std::vector<int64_t>> all = {{"", {encoder.features}}};
    for (const UserEncoder::Array& array : encoder.arrays) all[array.name] = array.shape;
    return all;
  };
  for (const Layer& layer : saved.layers) {
    if (layer.user != nullptr && (given == nullptr || shapes(*layer.user) != shapes(*given)))
      return Invalid("model.type: its network has other parameters than the policy was saved with");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> EvaluateSaved(const EvaluateOptions& options, Backend& backend) {
  const absl::StatusOr<Checkpoint> saved = ReadCheckpoint(options.policy);
  RETURN_IF_ERROR(saved.status());
  // Resets most [eval] settings, because the run's device may not exist on this machine, and the
  // run may have had evaluation turned off.
  Config base = saved->config;
  base.eval = {.max_steps = saved->config.eval.max_steps,
               .deterministic = saved->config.eval.deterministic};
  if (saved->config.eval.episodes > 0) base.eval.episodes = saved->config.eval.episodes;
  ASSIGN_OR_RETURN(Config config,
                   ParseConfig(FormatConfig(base), "its configuration", options.overrides));
  if (config.eval.episodes == 0) return Invalid("eval.episodes: got 0, expected 1 or more");
  const absl::StatusOr<Model> model =
      Model::FromJson(AlgorithmSpec::kPolicy, saved->policy_model, saved->env);
  RETURN_IF_ERROR(About("cannot read " + Quote(options.policy.string()), model.status()));
  ASSIGN_OR_RETURN(const std::vector<float> weights, ReadWeights(*model, saved->arrays));

  // The backend prepares for the model that the configuration describes.
  config.model = saved->config.model;
  if (model->bfloat16 || config.model.precision == "auto")
    config.model.precision = model->bfloat16 ? "bfloat16" : "float32";
  const auto device =
      OpenDevice(backend, config.eval.device == "learner" ? "auto" : config.eval.device, config);
  RETURN_IF_ERROR(About("eval.device", device.status()));

  Config as_trained = config;
  as_trained.run.seed = saved->config.run.seed;  // A user's factory is called with that seed.
  ASSIGN_OR_RETURN(Config fitted, FitToEnvironment(as_trained, saved->env, backend));
  fitted.run.seed = config.run.seed;
  RETURN_IF_ERROR(CheckSameEncoder(*model, fitted.model.encoder.get()));

  ASSIGN_OR_RETURN(const std::shared_ptr<Device> host, Device::Open("cpu"));
  ASSIGN_OR_RETURN(
      const auto frozen,
      FrozenWeights::Create(host, *device, std::ssize(std::as_bytes(std::span(weights)))));
  RETURN_IF_ERROR(frozen->Freeze(weights.data(), saved->progress.batches, nullptr));
  ASSIGN_OR_RETURN(std::unique_ptr<ComputeStream> compute,
                   backend.CreateStream(*device, Device::Priority::kNormal));
  Timeline timeline;
  ASSIGN_OR_RETURN(const std::unique_ptr<Policy> policy,
                   CreateModulePolicy(PolicyOptions::ForEvaluation(fitted, saved->env, *model),
                                      std::move(compute), frozen, timeline, backend));

  ServerOptions serving = ServerOptionsFor(config, saved->progress.batches);
  serving.address = options.address;
  serving.spec = saved->env;
  serving.socket_threads = 1;
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Listen(std::move(serving)));
  RETURN_IF_ERROR(server->StartEvaluator(*policy));
  const Evaluate request = server->Evaluate(config.eval.episodes, config.eval.max_steps);
  options.on_listening(server->address(), (*device)->name());
  options.on_request(request);
  ASSIGN_OR_RETURN(Report report,
                   Await(*server, options.interruption, [&] { return server->TakeReport(); }));
  return FormatEvaluation({saved->progress, std::move(report)}, config.env.name);
}

}  // namespace rollpack
