#include "learner/checkpoint.h"

#include <cmath>
#include <utility>

#include "learner/json.h"
#include "schema/status.h"

namespace rollpack {
namespace {

using nlohmann::json;

json ToJson(const EnvSpec& env) {
  json fields = json::array();
  for (const Field& field : env.observation.fields()) {
    fields.push_back({{"name", field.name},
                      {"shape", field.shape},
                      {"dtype", NameOf(field.dtype)},
                      {"bits", field.bits},
                      {"stack", field.stack}});
  }
  json saved = {
      {"observation", fields}, {"actions", env.actions}, {"longest_episode", env.longest_episode}};
  if (!env.layout.empty()) saved["layout"] = env.layout;
  if (!env.is_continuous()) return saved;
  // JSON has no infinity, so null stands for no bound.
  saved.update({{"low", env.low}, {"high", env.high}});
  return saved;
}

absl::StatusOr<EnvSpec> EnvSpecFrom(const json& saved) {
  std::vector<Field> fields;
  for (const json& field : saved.at("observation")) {
    ASSIGN_OR_RETURN(const DType dtype, ParseDType(field.at("dtype").get<std::string>()));
    fields.push_back({field.at("name"), field.at("shape"), dtype, field.value("bits", false),
                      field.value("stack", int64_t{0})});
  }
  EnvSpec env;
  ASSIGN_OR_RETURN(env.observation, Spec::Create(std::move(fields)));
  env.actions = saved.at("actions");
  env.longest_episode = saved.value("longest_episode", int64_t{0});
  env.layout = saved.value("layout", "");
  for (const json& low : saved.value("low", json::array()))
    env.low.push_back(low.is_null() ? -INFINITY : low.get<float>());
  for (const json& high : saved.value("high", json::array()))
    env.high.push_back(high.is_null() ? INFINITY : high.get<float>());
  RETURN_IF_ERROR(env.Check());
  return env;
}

TensorFile MetadataOf(const Checkpoint& checkpoint) {
  return {{{"rollpack_version", absl::StrCat(kCheckpointVersion)},
           {"config", FormatConfig(checkpoint.config)},
           {"env", ToJson(checkpoint.env).dump()},
           {"progress", json(checkpoint.progress).dump()},
           {"policy", checkpoint.policy_model}},
          {}};
}

}  // namespace

std::string EncodeCheckpoint(const Checkpoint& checkpoint) {
  TensorFile file = MetadataOf(checkpoint);
  file.arrays = checkpoint.arrays;
  return EncodeSafetensors(file);
}

std::string EncodePolicy(const Checkpoint& checkpoint) {
  TensorFile file = MetadataOf(checkpoint);
  for (const auto& [name, array] : checkpoint.arrays) {
    if (name.starts_with("policy.") || name.starts_with("reward.")) file.arrays[name] = array;
  }
  return EncodeSafetensors(file);
}

absl::StatusOr<Checkpoint> DecodeCheckpoint(std::string_view bytes) {
  ASSIGN_OR_RETURN(TensorFile file, DecodeSafetensors(bytes));
  if (const std::string& version = file.metadata["rollpack_version"];
      version != absl::StrCat(kCheckpointVersion)) {
    return absl::FailedPreconditionError(absl::StrCat("it has format version ", Quote(version),
                                                      ", and this release reads version ",
                                                      kCheckpointVersion, "; upgrade rollpack"));
  }
  Checkpoint checkpoint;
  ASSIGN_OR_RETURN(checkpoint.config, ParseConfig(file.metadata["config"], "its configuration"));
  try {
    ASSIGN_OR_RETURN(checkpoint.env, EnvSpecFrom(json::parse(file.metadata["env"])));
    json::parse(file.metadata["progress"]).get_to(checkpoint.progress);
  } catch (const json::exception&) {
    return absl::DataLossError("its metadata cannot be read");
  }
  checkpoint.policy_model = file.metadata["policy"];
  checkpoint.arrays = std::move(file.arrays);
  return checkpoint;
}

}  // namespace rollpack
