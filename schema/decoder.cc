#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include <flatbuffers/flatbuffers.h>

#include "rollpack/schema/codec.h"
#include "rollpack/schema/info.h"
#include "rollpack/schema/status.h"
#include "wire_generated.h"

namespace rollpack {
namespace {

// Views an array in place. The FlatBuffers verifier checks only the alignment of an array's 4-byte
// length, so the alignment of wider elements is checked here.
template <typename T>
absl::StatusOr<std::span<const T>> View(const flatbuffers::Vector<T>* array) {
  if (array == nullptr || array->size() == 0) return std::span<const T>();
  if (reinterpret_cast<uintptr_t>(array->Data()) % alignof(T) != 0) {
    return Invalid("an array is misaligned");
  }
  return std::span<const T>(array->data(), array->size());
}

absl::StatusOr<Spec> SpecOf(const flatbuffers::Vector<flatbuffers::Offset<wire::Field>>* list,
                            decltype(Spec::Create)* create = Spec::Create) {
  if (list == nullptr || list->size() == 0) return Spec();
  std::vector<Field> fields;
  for (const wire::Field* in : *list) {
    ASSIGN_OR_RETURN(const std::span<const int64_t> shape, View(in->shape()));
    fields.push_back({in->name()->str(),
                      {shape.begin(), shape.end()},
                      static_cast<DType>(in->dtype()),
                      in->bits(),
                      in->stack(),
                      in->compress(),
                      in->ragged()});
    // Many tables of a message may point at one huge name or shape. Stop at the first, which
    // Spec::Create rejects, instead of copying it again and again.
    if (in->name()->size() > Spec::kMaxNameBytes || shape.size() > Spec::kMaxRank) break;
  }
  return create(std::move(fields));
}

absl::StatusOr<EnvSpec> EnvSpecOf(const wire::Declare& in) {
  EnvSpec spec;
  ASSIGN_OR_RETURN(spec.observation, SpecOf(in.observation()));
  spec.actions = in.actions();
  ASSIGN_OR_RETURN(const std::span<const float> low, View(in.low()));
  ASSIGN_OR_RETURN(const std::span<const float> high, View(in.high()));
  spec.low.assign(low.begin(), low.end());
  spec.high.assign(high.begin(), high.end());
  spec.longest_episode = in.longest_episode();
  spec.layout = flatbuffers::GetString(in.layout());
  spec.action_layout = flatbuffers::GetString(in.action_layout());
  ASSIGN_OR_RETURN(const std::span<const int64_t> choices, View(in.choices()));
  spec.choices.assign(choices.begin(), choices.end());
  spec.agents = in.agents();
  RETURN_IF_ERROR(spec.Check());
  return spec;
}

// Returns a peer's text, shortened and with control characters escaped, so that it is safe to
// print.
std::string TextOf(const flatbuffers::String* text) {
  constexpr size_t kLongest = 4096;
  return Printable(flatbuffers::GetString(text).substr(0, kLongest));
}

absl::Status FaultOf(wire::Fault fault, const flatbuffers::String* text) {
  using Code = absl::StatusCode;
  constexpr std::array kCodes = {Code::kOk, Code::kInvalidArgument, Code::kDeadlineExceeded,
                                 Code::kOutOfRange, Code::kInternal};
  return {kCodes[static_cast<size_t>(std::min(fault, wire::Fault::Failed))], TextOf(text)};
}

absl::StatusOr<Message> Read(const wire::Hello& in) {
  return Hello{in.evaluation(), in.queries_only(), in.follows_redirects(), in.ticket()};
}

absl::StatusOr<Message> Read(const wire::Welcome& in) {
  if (in.envs() < 1 || in.envs() > kMaxActorEnvs || in.timeout_ms() == 0) {
    return Invalid("Welcome asks for ", in.envs(), " environments and a timeout of ",
                   in.timeout_ms(), " ms");
  }
  Welcome welcome{in.env()->str(), in.seed(), in.envs(), in.timeout_ms(), in.flat()};
  if (in.spec() != nullptr) {
    ASSIGN_OR_RETURN(welcome.spec, EnvSpecOf(*in.spec()));
  }
  welcome.redirect = flatbuffers::GetString(in.redirect());
  welcome.ticket = in.ticket();
  return welcome;
}

absl::StatusOr<Message> Read(const wire::Declare& in) {
  ASSIGN_OR_RETURN(EnvSpec spec, EnvSpecOf(in));
  return Declare{std::move(spec)};
}

absl::StatusOr<Message> Read(const wire::Accept& in) {
  ASSIGN_OR_RETURN(const std::span<const uint32_t> sizes, View(in.group_sizes()));
  int64_t total = 0;
  for (const uint32_t size : sizes) total += size;
  if (total < 1 || total > kMaxActorEnvs || std::ranges::count(sizes, 0U) > 0) {
    return Invalid("Accept grants an empty group, or ", total, " environments in all");
  }
  return Accept{
      {sizes.begin(), sizes.end()}, flatbuffers::GetString(in.local_socket()), in.local_token()};
}

absl::StatusOr<Message> Read(const wire::Act& in) {
  Act act{.group = in.group(), .sequence = in.sequence(), .query = in.query()};
  ASSIGN_OR_RETURN(act.observations, View(in.observations()));
  ASSIGN_OR_RETURN(act.rewards, View(in.rewards()));
  ASSIGN_OR_RETURN(act.terminated, View(in.terminated()));
  ASSIGN_OR_RETURN(act.truncated, View(in.truncated()));
  ASSIGN_OR_RETURN(act.final_observations, View(in.final_observations()));
  ASSIGN_OR_RETURN(act.idle, View(in.idle()));
  ASSIGN_OR_RETURN(act.scores, View(in.scores()));
  ASSIGN_OR_RETURN(act.game_goes_on, View(in.game_goes_on()));
  ASSIGN_OR_RETURN(act.waiting, View(in.waiting()));
  ASSIGN_OR_RETURN(act.first, View(in.first()));
  if (in.info_names() != nullptr)
    act.info_names = {in.info_names()->c_str(), in.info_names()->size()};
  ASSIGN_OR_RETURN(act.info_rows, View(in.info_rows()));
  ASSIGN_OR_RETURN(act.info_values, View(in.info_values()));
  return act;
}

absl::StatusOr<Message> Read(const wire::Actions& in) {
  Actions reply{.group = in.group(),
                .sequence = in.sequence(),
                .policy_version = in.policy_version(),
                .query = in.query()};
  ASSIGN_OR_RETURN(reply.actions, View(in.actions()));
  ASSIGN_OR_RETURN(reply.action_probs, View(in.action_probs()));
  ASSIGN_OR_RETURN(reply.sample_probs, View(in.sample_probs()));
  ASSIGN_OR_RETURN(reply.values, View(in.values()));
  ASSIGN_OR_RETURN(reply.extra_fields, SpecOf(in.extra_fields()));
  ASSIGN_OR_RETURN(reply.extras, View(in.extras()));
  return reply;
}

absl::StatusOr<Message> Read(const wire::Refusal& in) {
  if (in.reason() > wire::Reason::MAX) {
    return Invalid("Refusal gives the unknown reason ", static_cast<int>(in.reason()));
  }
  return Refusal{static_cast<Refusal::Reason>(in.reason()), TextOf(in.text())};
}

absl::StatusOr<Message> Read(const wire::Report& in) {
  ASSIGN_OR_RETURN(const std::span<const double> returns, View(in.returns()));
  ASSIGN_OR_RETURN(const std::span<const int64_t> lengths, View(in.lengths()));
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (returns.size() != lengths.size() || !std::ranges::all_of(returns, is_finite) ||
      !is_finite(in.exploitability().value_or(0))) {
    return Invalid("Report needs finite numbers, and a length for each return");
  }
  Report report = {{returns.begin(), returns.end()},
                   {lengths.begin(), lengths.end()},
                   in.exploitability(),
                   in.cut()};
  report.opponent = flatbuffers::GetString(in.opponent());
  report.in_big_blinds = in.in_big_blinds();
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   SplitInfoNames(flatbuffers::GetString(in.info_names())));
  ASSIGN_OR_RETURN(const std::span<const double> means, View(in.info_means()));
  if (means.size() != names.size()) return Invalid("Report needs a mean for each name of info");
  for (size_t i = 0; i < names.size(); ++i) report.info[names[i]] = means[i];
  return report;
}

absl::StatusOr<Message> Read(const wire::Description& in) {
  if (in.timeout_ms() == 0) return Invalid("Description gives a timeout of 0 ms");
  ASSIGN_OR_RETURN(Spec fields, SpecOf(in.fields()));
  Description description{in.timeout_ms(),
                          std::move(fields),
                          in.complete(),
                          in.sums_reward(),
                          {},
                          in.is_queue(),
                          in.holds_batches(),
                          in.rewrites(),
                          TextOf(in.reward_field()),
                          TextOf(in.sampling()),
                          in.follows_streams(),
                          in.max_writes()};
  if (description.reward_field.size() > Spec::kMaxNameBytes)
    return Invalid("the reward's name is too long");
  if (in.stats() == nullptr) return description;
  for (const wire::Count* count : *in.stats()) {
    const std::string name = TextOf(count->name());
    if (name.size() > Spec::kMaxNameBytes) return Invalid("a count's name is too long");
    description.stats[name] = count->value();
  }
  return description;
}

absl::StatusOr<Message> Read(const wire::Insert& in) {
  Insert insert{.sequence = in.sequence(), .rows = in.rows(), .ack_may_wait = in.ack_may_wait()};
  ASSIGN_OR_RETURN(insert.fields, SpecOf(in.fields()));
  ASSIGN_OR_RETURN(insert.streams, View(in.streams()));
  ASSIGN_OR_RETURN(insert.priorities, View(in.priorities()));
  ASSIGN_OR_RETURN(insert.ids, View(in.ids()));
  if (!insert.ids.empty() && std::ssize(insert.ids) != insert.rows)
    return Invalid("Insert has ", insert.ids.size(), " ids for ", insert.rows, " rows");
  return insert;
}

absl::StatusOr<Message> Read(const wire::Update& in) {
  Update update{.sequence = in.sequence()};
  ASSIGN_OR_RETURN(update.ids, View(in.ids()));
  ASSIGN_OR_RETURN(update.priorities, View(in.priorities()));
  return update;
}

absl::StatusOr<Message> Read(const wire::Ack& in) {
  return Ack{in.sequence(), in.refused(), FaultOf(in.fault(), in.text())};
}

absl::StatusOr<Message> Read(const wire::Sample& in) {
  return Sample{in.number(), in.size(), in.beta(), in.timeout_seconds(), in.hold(), in.part_of()};
}

absl::StatusOr<Message> Read(const wire::Sampled& in) {
  ASSIGN_OR_RETURN(Spec fields, SpecOf(in.fields(), Spec::CreateExtended));
  Sampled sampled{in.number(), std::move(fields), in.rows(), FaultOf(in.fault(), in.text())};
  const wire::Mass* const mass = in.mass();
  if (mass == nullptr) return sampled;
  for (const double value : {mass->total(), mass->smallest(), mass->beta()}) {
    if (!std::isfinite(value) || value < 0) return Invalid("Sampled has ", value, " in its mass");
  }
  sampled.mass = {mass->total(), mass->smallest(), mass->beta(), mass->closed(),
                  std::max<int64_t>(mass->allowed(), 0)};
  return sampled;
}

absl::StatusOr<Message> Read(const wire::Envelope& in) {
  if (in.body() == nullptr) return Invalid("the message has no body");
  switch (in.body_type()) {
    case wire::Body::Hello:
      return Read(*in.body_as_Hello());
    case wire::Body::Welcome:
      return Read(*in.body_as_Welcome());
    case wire::Body::Declare:
      return Read(*in.body_as_Declare());
    case wire::Body::Accept:
      return Read(*in.body_as_Accept());
    case wire::Body::Act:
      return Read(*in.body_as_Act());
    case wire::Body::Actions:
      return Read(*in.body_as_Actions());
    case wire::Body::Ping:
      return Ping{};
    case wire::Body::Goodbye:
      return Goodbye{in.body_as_Goodbye()->may_return()};
    case wire::Body::Refusal:
      return Read(*in.body_as_Refusal());
    case wire::Body::Evaluate:
      return Evaluate{in.body_as_Evaluate()->number(), in.body_as_Evaluate()->episodes(),
                      in.body_as_Evaluate()->max_steps(), in.body_as_Evaluate()->apart()};
    case wire::Body::Report:
      return Read(*in.body_as_Report());
    case wire::Body::Join:
      return Join{in.body_as_Join()->client(), in.body_as_Join()->again()};
    case wire::Body::Description:
      return Read(*in.body_as_Description());
    case wire::Body::Insert:
      return Read(*in.body_as_Insert());
    case wire::Body::Update:
      return Read(*in.body_as_Update());
    case wire::Body::Ack:
      return Read(*in.body_as_Ack());
    case wire::Body::Sample:
      return Read(*in.body_as_Sample());
    case wire::Body::Sampled:
      return Read(*in.body_as_Sampled());
    case wire::Body::Settle:
      return Settle{in.body_as_Settle()->number(), in.body_as_Settle()->taken()};
    default:
      return Invalid("unknown kind of message ", static_cast<int>(in.body_type()));
  }
}

}  // namespace

absl::StatusOr<Message> Decoder::Decode(std::span<const uint8_t> frame) {
  constexpr size_t kSmallest = 12;  // Root offset, identifier, and the root table's own offset.
  if (frame.size() < kSmallest || std::cmp_greater(frame.size(), kMaxMessageBytes)) {
    return Invalid("a frame of ", frame.size(), " bytes is not a rollpack message");
  }
  if (reinterpret_cast<uintptr_t>(frame.data()) % alignof(uint64_t) != 0) {
    aligned_.resize(frame.size() / sizeof(uint64_t) + 1);
    std::memcpy(aligned_.data(), frame.data(), frame.size());
    frame = {reinterpret_cast<const uint8_t*>(aligned_.data()), frame.size()};
  }
  flatbuffers::Verifier verifier(frame.data(), frame.size(), /*_max_depth=*/8,
                                 /*_max_tables=*/4 * Spec::kMaxFields);
  if (!wire::VerifyEnvelopeBuffer(verifier)) {
    return Invalid("the frame is damaged or is not a rollpack message");
  }
  const wire::Envelope& envelope = *wire::GetEnvelope(frame.data());
  if (envelope.protocol_version() != kProtocolVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("got protocol version ", envelope.protocol_version(), ", expected ",
                     kProtocolVersion, "; run the same release of rollpack on both sides"));
  }
  return Read(envelope);
}

}  // namespace rollpack
