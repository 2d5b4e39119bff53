#include "learner/checkpoint/initial_run.h"

#include <algorithm>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "learner/checkpoint/run_folder.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// Leaves out the arrays of a user's network, which may be frozen in one run and not in the other.
nlohmann::json Describe(const Model& model) {
  nlohmann::json description = nlohmann::json::parse(model.Json());
  for (nlohmann::json& layer : description["layers"]) layer.erase("arrays");
  return description;
}

absl::Status CheckSameLayers(const Checkpoint& source, const Model& policy) {
  ASSIGN_OR_RETURN(const Model saved,
                   Model::FromJson(policy.name, source.policy_model, source.env));
  const nlohmann::json theirs = Describe(saved);
  const nlohmann::json ours = Describe(policy);
  if (theirs["layers"] == ours["layers"] && theirs["head"] == ours["head"]) return absl::OkStatus();
  const auto [their_layer, our_layer] = std::ranges::mismatch(theirs["layers"], ours["layers"]);
  const auto describe = [](const nlohmann::json& model, const auto& layer) {
    if (layer == model["layers"].end()) return "a head of " + model["head"].dump();
    return layer->dump();
  };
  return Invalid("its policy has ", describe(theirs, their_layer), " where this run's has ",
                 describe(ours, our_layer), "; use the same [model], algorithm and spaces");
}

// Copies the arrays of the source's model `from` to `model`, if all of them fit.
bool TakeModel(const Arrays& source, const std::string& from, const Model& model, Arrays& arrays) {
  Arrays taken;
  for (const Parameter& parameter : model.parameters()) {
    Array& array = taken[parameter.name] = arrays[parameter.name];
    const std::string name = from + parameter.name.substr(model.name.size());
    if (!ReadArray(source, name, parameter.shape, array.values).ok()) return false;
  }
  for (auto& [name, array] : taken) arrays[name] = std::move(array);
  return true;
}

}  // namespace

absl::StatusOr<Checkpoint> ReadInitialRun(const std::string& path) {
  // A shell leaves the tilde of run.init=~/RUN alone.
  const char* const home = path.starts_with("~/") ? std::getenv("HOME") : nullptr;
  absl::StatusOr<Checkpoint> source =
      ReadCheckpoint(RunFolder::NewestWeightsIn(home != nullptr ? home + path.substr(1) : path));
  if (!source.ok()) return Invalid("run.init: ", source.status().message());
  return source;
}

absl::Status TakeWeights(const Checkpoint& source, const AlgorithmSpec& spec, Arrays& arrays) {
  const Model& policy = spec.models[spec.policy()];
  if (const absl::Status same = CheckSameLayers(source, policy); !same.ok())
    return Invalid("run.init: ", same.message());
  for (const Model& model : spec.models) {
    const bool is_policy = &model == &policy || model.name == policy.copy_of;
    if (is_policy && !TakeModel(source.arrays, policy.name, model, arrays))
      return Invalid("run.init: its policy has other parameters than this run's");
    if (!is_policy)
      TakeModel(source.arrays, model.copy_of.empty() ? model.name : model.copy_of, model, arrays);
  }
  return absl::OkStatus();
}

}  // namespace rollpack
