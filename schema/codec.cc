#include "schema/codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include <flatbuffers/flatbuffers.h>

#include "schema/status.h"
#include "wire_generated.h"

namespace rollpack {
namespace {

static_assert(std::endian::native == std::endian::little, "rows travel as they lie in memory");

using flatbuffers::FlatBufferBuilder;
using Body = std::pair<wire::Body, flatbuffers::Offset<void>>;

template <typename Table>
Body Tagged(flatbuffers::Offset<Table> table) {
  constexpr wire::Body kKind = wire::BodyTraits<Table>::enum_value;
  return {kKind, table.Union()};
}

// An empty array is left out.
template <typename T>
flatbuffers::Offset<flatbuffers::Vector<T>> Array(FlatBufferBuilder& out, std::span<const T> in) {
  if (in.empty()) return {};
  return out.CreateVector(in.data(), in.size());
}

Body Write(FlatBufferBuilder& out, const Hello& hello) {
  return Tagged(wire::CreateHello(out, hello.evaluation));
}

Body Write(FlatBufferBuilder& out, const Welcome& welcome) {
  return Tagged(wire::CreateWelcome(out, out.CreateString(welcome.env), welcome.seed, welcome.envs,
                                    welcome.timeout_ms));
}

Body Write(FlatBufferBuilder& out, const Declare& declare) {
  std::vector<flatbuffers::Offset<wire::Field>> fields;
  for (const Field& field : declare.spec.observation.fields()) {
    const auto name = out.CreateString(field.name);
    fields.push_back(wire::CreateField(out, name, Array<int64_t>(out, field.shape),
                                       static_cast<uint8_t>(field.dtype), field.bits, field.stack));
  }
  const EnvSpec& spec = declare.spec;
  const auto observation = out.CreateVector(fields);
  const auto low = Array<float>(out, spec.low);
  const auto high = Array<float>(out, spec.high);
  return Tagged(wire::CreateDeclare(out, observation, static_cast<uint32_t>(spec.actions), low,
                                    high, static_cast<uint32_t>(spec.longest_episode)));
}

Body Write(FlatBufferBuilder& out, const Accept& accept) {
  return Tagged(wire::CreateAccept(out, out.CreateVector(accept.group_sizes)));
}

Body Write(FlatBufferBuilder& out, const Act& act) {
  const auto observations = Array(out, act.observations);
  const auto rewards = Array(out, act.rewards);
  const auto terminated = Array(out, act.terminated);
  const auto truncated = Array(out, act.truncated);
  const auto finals = Array(out, act.final_observations);
  return Tagged(wire::CreateAct(out, act.group, act.sequence, observations, rewards, terminated,
                                truncated, finals, act.query));
}

Body Write(FlatBufferBuilder& out, const Actions& reply) {
  const auto actions = Array(out, reply.actions);
  const auto action_probs = Array(out, reply.action_probs);
  const auto sample_probs = Array(out, reply.sample_probs);
  const auto values = Array(out, reply.values);
  return Tagged(wire::CreateActions(out, reply.group, reply.sequence, reply.policy_version, actions,
                                    action_probs, sample_probs, values, reply.query));
}

Body Write(FlatBufferBuilder& out, const Ping& /*ping*/) { return Tagged(wire::CreatePing(out)); }

Body Write(FlatBufferBuilder& out, const Goodbye& /*goodbye*/) {
  return Tagged(wire::CreateGoodbye(out));
}

Body Write(FlatBufferBuilder& out, const Refusal& refusal) {
  return Tagged(wire::CreateRefusal(out, static_cast<wire::Reason>(refusal.reason),
                                    out.CreateString(refusal.text)));
}

Body Write(FlatBufferBuilder& out, const Evaluate& evaluate) {
  return Tagged(wire::CreateEvaluate(out, evaluate.number, evaluate.episodes));
}

Body Write(FlatBufferBuilder& out, const Report& report) {
  const auto returns = Array<double>(out, report.returns);
  const auto lengths = Array<int64_t>(out, report.lengths);
  return Tagged(wire::CreateReport(out, returns, lengths, report.exploitability));
}

// The verifier aligns an array's length, but not elements that are wider than it.
template <typename T>
absl::StatusOr<std::span<const T>> View(const flatbuffers::Vector<T>* array) {
  if (array == nullptr || array->size() == 0) return std::span<const T>();
  if (reinterpret_cast<uintptr_t>(array->Data()) % alignof(T) != 0) {
    return Invalid("an array is misaligned");
  }
  return std::span<const T>(array->data(), array->size());
}

absl::StatusOr<Message> Read(const wire::Welcome& in) {
  if (in.envs() < 1 || in.envs() > kMaxActorEnvs || in.timeout_ms() == 0) {
    return Invalid("Welcome asks for ", in.envs(), " environments and a timeout of ",
                   in.timeout_ms(), " ms");
  }
  return Welcome{in.env()->str(), in.seed(), in.envs(), in.timeout_ms()};
}

absl::StatusOr<Message> Read(const wire::Declare& in) {
  std::vector<Field> fields;
  for (const wire::Field* field : *in.observation()) {
    ASSIGN_OR_RETURN(const std::span<const int64_t> shape, View(field->shape()));
    // Tables may share one long name or shape, so check each before making the next copy.
    ASSIGN_OR_RETURN(const Spec alone, Spec::Create({{field->name()->str(),
                                                      {shape.begin(), shape.end()},
                                                      static_cast<DType>(field->dtype()),
                                                      field->bits(),
                                                      field->stack()}}));
    fields.push_back(alone[0]);
  }
  Declare declare;
  ASSIGN_OR_RETURN(declare.spec.observation, Spec::Create(std::move(fields)));
  declare.spec.actions = in.actions();
  ASSIGN_OR_RETURN(const std::span<const float> low, View(in.low()));
  ASSIGN_OR_RETURN(const std::span<const float> high, View(in.high()));
  declare.spec.low.assign(low.begin(), low.end());
  declare.spec.high.assign(high.begin(), high.end());
  declare.spec.longest_episode = in.longest_episode();
  RETURN_IF_ERROR(declare.spec.Check());
  return declare;
}

absl::StatusOr<Message> Read(const wire::Accept& in) {
  ASSIGN_OR_RETURN(const std::span<const uint32_t> sizes, View(in.group_sizes()));
  int64_t total = 0;
  for (const uint32_t size : sizes) total += size;
  if (total < 1 || total > kMaxActorEnvs || std::ranges::count(sizes, 0U) > 0) {
    return Invalid("Accept grants an empty group, or ", total, " environments in all");
  }
  return Accept{{sizes.begin(), sizes.end()}};
}

absl::StatusOr<Message> Read(const wire::Act& in) {
  Act act{.group = in.group(), .sequence = in.sequence(), .query = in.query()};
  ASSIGN_OR_RETURN(act.observations, View(in.observations()));
  ASSIGN_OR_RETURN(act.rewards, View(in.rewards()));
  ASSIGN_OR_RETURN(act.terminated, View(in.terminated()));
  ASSIGN_OR_RETURN(act.truncated, View(in.truncated()));
  ASSIGN_OR_RETURN(act.final_observations, View(in.final_observations()));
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
  return reply;
}

absl::StatusOr<Message> Read(const wire::Refusal& in) {
  if (in.reason() > wire::Reason::MAX) {
    return Invalid("Refusal gives the unknown reason ", static_cast<int>(in.reason()));
  }
  return Refusal{static_cast<Refusal::Reason>(in.reason()), Printable(in.text()->str())};
}

absl::StatusOr<Message> Read(const wire::Report& in) {
  ASSIGN_OR_RETURN(const std::span<const double> returns, View(in.returns()));
  ASSIGN_OR_RETURN(const std::span<const int64_t> lengths, View(in.lengths()));
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (returns.size() != lengths.size() || !std::ranges::all_of(returns, is_finite) ||
      !is_finite(in.exploitability().value_or(0))) {
    return Invalid("Report needs finite numbers, and a length for each return");
  }
  return Report{
      {returns.begin(), returns.end()}, {lengths.begin(), lengths.end()}, in.exploitability()};
}

absl::StatusOr<Message> Read(const wire::Envelope& in) {
  if (in.body() == nullptr) return Invalid("the message has no body");
  switch (in.body_type()) {
    case wire::Body::Hello:
      return Hello{in.body_as_Hello()->evaluation()};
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
      return Goodbye{};
    case wire::Body::Refusal:
      return Read(*in.body_as_Refusal());
    case wire::Body::Evaluate:
      return Evaluate{in.body_as_Evaluate()->number(), in.body_as_Evaluate()->episodes()};
    case wire::Body::Report:
      return Read(*in.body_as_Report());
    default:
      return Invalid("unknown kind of message ", static_cast<int>(in.body_type()));
  }
}

}  // namespace

struct Encoder::Builder {
  FlatBufferBuilder out;
};

Encoder::Encoder() : builder_(std::make_unique<Builder>()) {}
Encoder::~Encoder() = default;

std::span<const uint8_t> Encoder::Encode(const Message& message) {
  FlatBufferBuilder& out = builder_->out;
  out.Clear();
  const auto [kind, body] = std::visit([&](const auto& in) { return Write(out, in); }, message);
  wire::FinishEnvelopeBuffer(out, wire::CreateEnvelope(out, kProtocolVersion, kind, body));
  return {out.GetBufferPointer(), out.GetSize()};
}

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
