#include "learner/checkpoint/checkpoint.h"

#include <cmath>
#include <utility>

#include "learner/checkpoint/parse_json.h"
#include "learner/metrics/json.h"
#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"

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
  if (!env.action_layout.empty()) saved["action_layout"] = env.action_layout;
  if (env.is_composite()) saved["choices"] = env.choices;
  if (env.agents > 1) saved["agents"] = env.agents;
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
  env.action_layout = saved.value("action_layout", "");
  env.choices = saved.value("choices", env.choices);
  env.agents = saved.value("agents", env.agents);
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
  if (checkpoint.score) file.metadata["score"] = json(*checkpoint.score).dump();
  for (const auto& [name, array] : checkpoint.arrays) {
    if (name.starts_with("policy.") || name.starts_with("reward.")) file.arrays[name] = array;
  }
  return EncodeSafetensors(file);
}

absl::StatusOr<Checkpoint> DecodeCheckpoint(std::string_view bytes) {
  ASSIGN_OR_RETURN(TensorFile file, DecodeSafetensors(bytes));
  if (const std::string& version = file.metadata["rollpack_version"];
      version != "1" && version != absl::StrCat(kCheckpointVersion)) {
    return absl::FailedPreconditionError(absl::StrCat("it has format version ", Quote(version),
                                                      ", and this release reads versions up to ",
                                                      kCheckpointVersion, "; upgrade rollpack"));
  }
  Checkpoint checkpoint;
  ASSIGN_OR_RETURN(checkpoint.config, ParseConfig(file.metadata["config"], "its configuration"));
  try {
    ASSIGN_OR_RETURN(checkpoint.env,
                     EnvSpecFrom(ParseSavedJson(file.metadata["env"], {"low", "high"})));
    ParseSavedJson(file.metadata["progress"], {"seconds"}).get_to(checkpoint.progress);
    if (file.metadata.contains("score"))
      checkpoint.score = json::parse(file.metadata["score"]).get<double>();
  } catch (const json::exception&) {
    return absl::DataLossError("its metadata cannot be read");
  }
  checkpoint.policy_model = file.metadata["policy"];
  const json policy = json::parse(checkpoint.policy_model, nullptr, /*allow_exceptions=*/false);
  checkpoint.config.model.fits_spaces =
      policy.contains("fits_spaces") && policy["fits_spaces"] == true;
  checkpoint.arrays = std::move(file.arrays);
  return checkpoint;
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<Checkpoint> saved = DecodeCheckpoint(bytes);
  RETURN_IF_ERROR(About("cannot read " + Quote(path.string()), saved.status()));
  return saved;
}

}  // namespace rollpack
