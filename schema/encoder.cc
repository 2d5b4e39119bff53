#include <bit>
#include <utility>

#include <flatbuffers/flatbuffers.h>

#include "rollpack/schema/codec.h"
#include "rollpack/schema/status.h"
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

flatbuffers::Offset<flatbuffers::String> Text(FlatBufferBuilder& out, std::string_view text) {
  if (text.empty()) return {};
  return out.CreateString(text.data(), text.size());
}

auto Fields(FlatBufferBuilder& out, const Spec& spec) {
  std::vector<flatbuffers::Offset<wire::Field>> fields;
  for (const Field& field : spec.fields()) {
    const auto name = out.CreateString(field.name);
    fields.push_back(wire::CreateField(out, name, Array<int64_t>(out, field.shape),
                                       static_cast<uint8_t>(field.dtype), field.bits, field.stack,
                                       field.compress, field.ragged));
  }
  return fields.empty() ? decltype(out.CreateVector(fields))() : out.CreateVector(fields);
}

flatbuffers::Offset<wire::Declare> Declaration(FlatBufferBuilder& out, const EnvSpec& spec) {
  const auto observation = Fields(out, spec.observation);
  const auto low = Array<float>(out, spec.low);
  const auto high = Array<float>(out, spec.high);
  const auto layout = Text(out, spec.layout);
  const auto action_layout = Text(out, spec.action_layout);
  const auto choices = Array<int64_t>(out, spec.choices);
  return wire::CreateDeclare(out, observation, static_cast<uint32_t>(spec.actions), low, high,
                             static_cast<uint32_t>(spec.longest_episode), layout, action_layout,
                             choices, static_cast<uint32_t>(spec.agents));
}

Body Write(FlatBufferBuilder& out, const Hello& hello) {
  return Tagged(wire::CreateHello(out, hello.evaluation, hello.queries_only,
                                  hello.follows_redirects, hello.ticket));
}

Body Write(FlatBufferBuilder& out, const Welcome& welcome) {
  const auto spec =
      welcome.spec ? Declaration(out, *welcome.spec) : flatbuffers::Offset<wire::Declare>();
  const auto redirect = Text(out, welcome.redirect);
  return Tagged(wire::CreateWelcome(out, out.CreateString(welcome.env), welcome.seed, welcome.envs,
                                    welcome.timeout_ms, welcome.flat, spec, redirect,
                                    welcome.ticket));
}

Body Write(FlatBufferBuilder& out, const Declare& declare) {
  return Tagged(Declaration(out, declare.spec));
}

Body Write(FlatBufferBuilder& out, const Accept& accept) {
  const auto sizes = out.CreateVector(accept.group_sizes);
  if (accept.local_socket.empty()) return Tagged(wire::CreateAccept(out, sizes));
  return Tagged(
      wire::CreateAccept(out, sizes, out.CreateString(accept.local_socket), accept.local_token));
}

Body Write(FlatBufferBuilder& out, const Act& act) {
  const auto observations = Array(out, act.observations);
  const auto rewards = Array(out, act.rewards);
  const auto terminated = Array(out, act.terminated);
  const auto truncated = Array(out, act.truncated);
  const auto finals = Array(out, act.final_observations);
  const auto idle = Array(out, act.idle);
  const auto scores = Array(out, act.scores);
  const auto goes_on = Array(out, act.game_goes_on);
  const auto waiting = Array(out, act.waiting);
  const auto first = Array(out, act.first);
  const auto info_names = Text(out, act.info_names);
  const auto info_rows = Array(out, act.info_rows);
  const auto info_values = Array(out, act.info_values);
  return Tagged(wire::CreateAct(out, act.group, act.sequence, observations, rewards, terminated,
                                truncated, finals, act.query, idle, scores, goes_on, waiting, first,
                                info_names, info_rows, info_values));
}

Body Write(FlatBufferBuilder& out, const Actions& reply) {
  const auto actions = Array(out, reply.actions);
  const auto action_probs = Array(out, reply.action_probs);
  const auto sample_probs = Array(out, reply.sample_probs);
  const auto values = Array(out, reply.values);
  const auto extra_fields = Fields(out, reply.extra_fields);
  const auto extras = Array(out, reply.extras);
  return Tagged(wire::CreateActions(out, reply.group, reply.sequence, reply.policy_version, actions,
                                    action_probs, sample_probs, values, reply.query, extra_fields,
                                    extras));
}

Body Write(FlatBufferBuilder& out, const Ping& /*ping*/) { return Tagged(wire::CreatePing(out)); }

Body Write(FlatBufferBuilder& out, const Goodbye& goodbye) {
  return Tagged(wire::CreateGoodbye(out, goodbye.may_return));
}

Body Write(FlatBufferBuilder& out, const Refusal& refusal) {
  return Tagged(wire::CreateRefusal(out, static_cast<wire::Reason>(refusal.reason),
                                    out.CreateString(refusal.text)));
}

Body Write(FlatBufferBuilder& out, const Evaluate& evaluate) {
  return Tagged(wire::CreateEvaluate(out, evaluate.number, evaluate.episodes, evaluate.max_steps,
                                     evaluate.apart));
}

Body Write(FlatBufferBuilder& out, const Report& report) {
  const auto returns = Array<double>(out, report.returns);
  const auto lengths = Array<int64_t>(out, report.lengths);
  std::string names;
  std::vector<double> means;
  for (const auto& [name, mean] : report.info) {
    absl::StrAppend(&names, means.empty() ? "" : "\n", name);
    means.push_back(mean);
  }
  const auto info_names = Text(out, names);
  const auto opponent = Text(out, report.opponent);
  return Tagged(wire::CreateReport(out, returns, lengths, report.exploitability, report.cut,
                                   info_names, Array<double>(out, means), opponent,
                                   report.in_big_blinds));
}

Body Write(FlatBufferBuilder& out, const Join& join) {
  return Tagged(wire::CreateJoin(out, join.client, join.again));
}

Body Write(FlatBufferBuilder& out, const Description& description) {
  std::vector<flatbuffers::Offset<wire::Count>> counts;
  counts.reserve(description.stats.size());
  for (const auto& [name, value] : description.stats) {
    counts.push_back(wire::CreateCount(out, out.CreateString(name), value));
  }
  const auto stats = out.CreateVector(counts);
  const auto reward_field =
      description.reward_field.empty() ? 0 : out.CreateString(description.reward_field);
  const auto sampling = Text(out, description.sampling);
  return Tagged(wire::CreateDescription(
      out, description.timeout_ms, Fields(out, description.fields), description.complete,
      description.sums_reward, stats, description.is_queue, description.holds_batches,
      description.rewrites, reward_field, sampling, description.follows_streams,
      description.max_writes));
}

Body Write(FlatBufferBuilder& out, const Insert& insert) {
  const auto fields = Fields(out, insert.fields);
  const auto streams = Array(out, insert.streams);
  const auto priorities = Array(out, insert.priorities);
  const auto ids = Array(out, insert.ids);
  return Tagged(wire::CreateInsert(out, insert.sequence, fields, insert.rows, streams, priorities,
                                   insert.ack_may_wait, ids));
}

Body Write(FlatBufferBuilder& out, const Update& update) {
  const auto ids = Array(out, update.ids);
  return Tagged(wire::CreateUpdate(out, update.sequence, ids, Array(out, update.priorities)));
}

wire::Fault FaultOf(const absl::Status& status) {
  if (status.ok()) return wire::Fault::None;
  if (absl::IsInvalidArgument(status)) return wire::Fault::Invalid;
  if (absl::IsDeadlineExceeded(status)) return wire::Fault::TimedOut;
  return absl::IsOutOfRange(status) ? wire::Fault::Closed : wire::Fault::Failed;
}

Body Write(FlatBufferBuilder& out, const Ack& ack) {
  return Tagged(wire::CreateAck(out, ack.sequence, ack.refused, FaultOf(ack.fault),
                                Text(out, MessageOf(ack.fault))));
}

Body Write(FlatBufferBuilder& out, const Sample& sample) {
  return Tagged(wire::CreateSample(out, sample.number, sample.size, sample.beta,
                                   sample.timeout_seconds, sample.hold, sample.part_of));
}

Body Write(FlatBufferBuilder& out, const Settle& settle) {
  return Tagged(wire::CreateSettle(out, settle.number, settle.taken));
}

Body Write(FlatBufferBuilder& out, const Sampled& sampled) {
  const auto fields = Fields(out, sampled.fields);
  const std::optional<SamplingMass>& own = sampled.mass;
  const auto mass =
      own ? wire::CreateMass(out, own->total, own->smallest, own->beta, own->closed, own->allowed)
          : 0;
  return Tagged(wire::CreateSampled(out, sampled.number, fields, sampled.rows,
                                    FaultOf(sampled.fault), Text(out, MessageOf(sampled.fault)),
                                    mass));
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

}  // namespace rollpack
