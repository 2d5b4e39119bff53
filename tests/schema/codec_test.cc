#include "rollpack/schema/codec.h"

#include <array>
#include <fstream>
#include <random>

#include <absl/strings/escaping.h>

#include "rollpack/schema/checks.h"
#include "tests/support/checks.h"
#include "wire_generated.h"

namespace rollpack {
namespace {

using Bytes = std::vector<uint8_t>;
using testing::ElementsAre;

EnvSpec MaskedSpec() {
  return {Must(Spec::Create({{"obs", {1}, DType::kUint8}, {"action_mask", {2}, DType::kBool}})), 2};
}

constexpr std::array<uint8_t, 6> kObservations = {7, 1, 0, 8, 1, 1};
constexpr std::array<float, 2> kRewards = {0.5, -2};
constexpr std::array<uint8_t, 2> kTerminated = {0, 1};
constexpr std::array<uint8_t, 2> kTruncated = {0, 0};
constexpr std::array<uint8_t, 3> kFinal = {9, 0, 0};
constexpr std::array<int64_t, 2> kActions = {0, 1};
constexpr std::array<float, 4> kPolicy = {1, 0, 0.25, 0.75};
constexpr std::array<float, 4> kBehaviour = {1, 0, 0.5, 0.5};
constexpr std::array<double, 2> kPriorities = {0.5, 3};

Act GoodAct() { return {1, 5, kObservations, kRewards, kTerminated, kTruncated, kFinal}; }

// In the order of tests/golden/wire-1.hex.
std::vector<Message> OneOfEach() {
  return {Hello{},
          Welcome{"name = \"cartpole\"", 1ULL << 63, 64, 30'000},
          Declare{MaskedSpec()},
          Accept{{32, 31}},
          GoodAct(),
          Actions{1, 5, 12, kActions, kPolicy, kBehaviour},
          Ping{},
          Goodbye{},
          Refusal{Refusal::Reason::kIncompatible, "no"},
          Hello{7},
          Declare{{Must(Spec::Create({{"obs", {2, 3}, DType::kFloat32, true, 2}})),
                   1,
                   {-2},
                   {INFINITY},
                   9}},
          Act{.observations = kObservations, .query = true},
          Actions{.values = kRewards, .query = true},
          Evaluate{7, 100},
          Report{{1.5}, {3}},
          Report{.exploitability = 0},
          Hello{.queries_only = true},
          Welcome{"", 1, 2, 3, true, EnvSpec{Must(Spec::Create({{"obs.a"}})), 1, {}, {}, 0, "[]"}},
          Act{.idle = kTruncated, .scores = kRewards, .game_goes_on = kTerminated},
          Actions{.extra_fields = MaskedSpec().observation, .extras = kFinal},
          Goodbye{true},
          Join{1ULL << 63},
          Description{30'000, MaskedSpec().observation, true, true, {{"added", 4}, {"size", 3}}},
          Insert{5, MaskedSpec().observation, 2, kActions, kPriorities},
          Update{6, kActions, kPriorities},
          Ack{6, 5, absl::InvalidArgumentError("no")},
          Sample{8, 256, 0.0, 1.5},
          Sampled{8, MaskedSpec().observation, 256},
          Sampled{.number = 9, .fault = absl::OutOfRangeError("closed")}};
}

Bytes Encode(const Message& message) { return ToVector(Encoder().Encode(message)); }

template <typename Build>
absl::Status DecodeHandMade(wire::Body kind, Build build, uint16_t version = kProtocolVersion) {
  flatbuffers::FlatBufferBuilder out;
  const flatbuffers::Offset<void> body = build(out);
  wire::FinishEnvelopeBuffer(out, wire::CreateEnvelope(out, version, kind, body));
  return Decoder().Decode({out.GetBufferPointer(), out.GetSize()}).status();
}

TEST(Codec, ActAndActionsKeepTheirValuesAtAnyAlignment) {
  Decoder decoder;
  for (size_t shift = 0; shift < 8; ++shift) {
    Bytes frame = Encode(GoodAct());
    frame.insert(frame.begin(), shift, 0);
    const auto act = std::get<Act>(Must(decoder.Decode(std::span(frame).subspan(shift))));
    EXPECT_EQ(act.group, 1);
    EXPECT_EQ(act.sequence, 5);
    EXPECT_THAT(ToVector(act.observations), ElementsAre(7, 1, 0, 8, 1, 1));
    EXPECT_THAT(ToVector(act.rewards), ElementsAre(0.5, -2));
    EXPECT_THAT(ToVector(act.terminated), ElementsAre(0, 1));
    EXPECT_THAT(ToVector(act.truncated), ElementsAre(0, 0));
    EXPECT_THAT(ToVector(act.final_observations), ElementsAre(9, 0, 0));

    frame = Encode(OneOfEach()[5]);
    frame.insert(frame.begin(), shift, 0);
    const auto reply = std::get<Actions>(Must(decoder.Decode(std::span(frame).subspan(shift))));
    EXPECT_EQ(reply.policy_version, 12);
    EXPECT_THAT(ToVector(reply.actions), ElementsAre(0, 1));
    EXPECT_THAT(ToVector(reply.action_probs), ElementsAre(1, 0, 0.25, 0.75));
    EXPECT_THAT(ToVector(reply.sample_probs), ElementsAre(1, 0, 0.5, 0.5));
  }
}

TEST(Codec, AnEnvironmentAndAReportComeBackWhole) {
  const auto back = [](const Message& message) { return Must(Decoder().Decode(Encode(message))); };
  const Message declare = OneOfEach()[10];
  EXPECT_EQ(std::get<Declare>(back(declare)).spec, std::get<Declare>(declare).spec);
  EXPECT_EQ(std::get<Report>(back(Report{.exploitability = 0})).exploitability, 0);
  EXPECT_FALSE(std::get<Report>(back(Report{{1.5}, {3}})).exploitability);
  const auto match = std::get<Report>(back(Report{.opponent = "lbr", .in_big_blinds = true}));
  EXPECT_TRUE(match.opponent == "lbr" && match.in_big_blinds);
  EXPECT_TRUE(Fails(Decoder().Decode(Encode(Report{{NAN}, {3}})), "finite"));
  EXPECT_TRUE(Fails(Decoder().Decode(Encode(Report{{1}, {}})), "a length for each"));
  const Spec obs = Must(Spec::Create({{"obs"}}));
  EXPECT_TRUE(Fails(Decoder().Decode(Encode(Declare{{obs, 1, {1}, {0}}})), "from low to high"));
  EXPECT_TRUE(Fails(Decoder().Decode(Encode(Declare{{obs, 2, {0}, {1}}})), "need 2 bounds"));
}

TEST(Checks, BitsAndThePlayerAreZeroOrOneAndAQueryMayBeShort) {
  const EnvSpec spec = {
      Must(Spec::Create({{"obs", {}, DType::kFloat16, true}, {"player", {}, DType::kUint8}})), 2};
  const auto check = [&](const Bytes& rows) {
    return CheckAct({.sequence = 3, .observations = rows, .query = true}, spec, 2);
  };
  Must(check({0x00, 0x3c, 1}));
  Must(check({0x00, 0x80, 0, 0, 0, 0}));
  EXPECT_TRUE(Fails(check({0x00, 0x40, 1}), "\"obs\": holds a value other than 0 and 1"));
  EXPECT_TRUE(Fails(check({0, 0, 2}), "\"player\": holds a value other"));
  for (const size_t bytes : {0, 4, 9}) EXPECT_TRUE(Fails(check(Bytes(bytes)), "observations"));
}

TEST(Codec, ReadsTheGoldenMessagesOfVersion1) {
  std::ifstream golden(ROLLPACK_GOLDEN "/wire-1.hex");
  for (const Message& expected : OneOfEach()) {
    std::string hex;
    ASSERT_TRUE(std::getline(golden, hex));
    const std::string text = absl::HexStringToBytes(hex);
    const Bytes frame(text.begin(), text.end());
    Decoder decoder;
    EXPECT_EQ(Encode(Must(decoder.Decode(frame))), Encode(expected)) << expected.index();
  }
}

TEST(Codec, RefusesWhatTheVerifierPasses) {
  const auto hello = [](auto& out) { return wire::CreateHello(out).Union(); };
  EXPECT_TRUE(DecodeHandMade(wire::Body::Hello, hello).ok());
  EXPECT_TRUE(Fails(DecodeHandMade(static_cast<wire::Body>(99), hello), "unknown kind"));
  EXPECT_TRUE(Fails(DecodeHandMade(wire::Body::Act, [](auto&) { return 0; }), "no body"));
  EXPECT_TRUE(
      Fails(DecodeHandMade(
                wire::Body::Refusal,
                [](auto& out) {
                  return wire::CreateRefusalDirect(out, static_cast<wire::Reason>(9), "").Union();
                }),
            "unknown reason 9"));
  EXPECT_TRUE(Fails(DecodeHandMade(wire::Body::Declare,
                                   [](auto& out) {
                                     const std::vector fields = {
                                         wire::CreateFieldDirect(out, "obs", nullptr, 13)};
                                     return wire::CreateDeclareDirect(out, &fields, 2).Union();
                                   }),
                    "unknown dtype number 13"));
  EXPECT_TRUE(Fails(DecodeHandMade(wire::Body::Hello, hello, 2),
                    "got protocol version 2, expected 1", absl::StatusCode::kFailedPrecondition));
  EXPECT_TRUE(Fails(Decoder().Decode(Encode(Accept{{4, 0}})), "empty group"));
  EXPECT_TRUE(Fails(Decoder().Decode(Encode(Welcome{})), "0 environments"));
}

TEST(Codec, APeersTextCannotCarryControlCharacters) {
  const Bytes frame = Encode(Refusal{.text = "a\n\x1b[2J\u009bé"});
  EXPECT_EQ(std::get<Refusal>(Must(Decoder().Decode(frame))).text, R"(a\x0a\x1b[2J\x9bé)");
}

// Encoding a result reads all its arrays, so the sanitizers see any that reach outside the frame.
TEST(Codec, DamagedFramesGiveAnErrorOrAMessageThatIsWhole) {
  std::mt19937_64 random(1);
  Decoder decoder;
  int refused = 0;
  for (const Message& message : OneOfEach()) {
    for (int trial = 0; trial < 2000; ++trial) {
      Bytes frame = Encode(message);
      for (int flip = 0; flip <= trial % 3; ++flip) frame[random() % frame.size()] = random();
      if (trial % 5 == 0) frame.resize(random() % frame.size());
      frame.shrink_to_fit();
      const absl::StatusOr<Message> decoded = decoder.Decode(frame);
      refused += decoded.ok() ? 0 : 1;
      if (decoded.ok()) {
        EXPECT_TRUE(Decoder().Decode(Encode(*decoded)).ok());
      }
    }
  }
  EXPECT_GT(refused, 9000);
}

TEST(Checks, AnActMustFitItsSession) {
  const auto check = [](auto change) {
    Act act = GoodAct();
    change(act);
    return CheckAct(act, MaskedSpec(), 2);
  };
  const Bytes no_legal = {7, 1, 0, 8, 0, 0};
  const Bytes not_bool = {7, 1, 2, 8, 1, 1};
  const Bytes two = {0, 2};
  const std::vector<float> nan = {0, std::nanf("")};
  EXPECT_TRUE(check([](Act&) {}).ok()) << "a final observation needs no legal action";
  EXPECT_TRUE(
      Fails(check([](Act& act) { act.observations = kFinal; }), "got 3 elements, expected 6"));
  EXPECT_TRUE(Fails(check([](Act& act) { act.sequence = 0; }), "rewards: got 2"));
  EXPECT_TRUE(Fails(check([](Act& act) { act.truncated = {}; }), "truncated: got 0"));
  EXPECT_TRUE(Fails(check([](Act& act) { act.final_observations = {}; }), "final_observations"));
  EXPECT_TRUE(Fails(check([&](Act& act) { act.terminated = two; }), "other than 0 and 1"));
  EXPECT_TRUE(Fails(check([&](Act& act) { act.rewards = nan; }), "\"reward\": holds NaN"));
  EXPECT_TRUE(Fails(check([&](Act& act) { act.observations = not_bool; }), "other than 0 and 1"));
  EXPECT_TRUE(Fails(check([&](Act& act) { act.observations = no_legal; }),
                    "\"action_mask\": environment 1 has no legal action"));
}

TEST(Checks, InfinityIsFoundInEveryKindOfFloat) {
  for (const auto& [dtype, infinity] : {std::pair{DType::kFloat16, Bytes{0, 0x7c}},
                                        {DType::kBfloat16, Bytes{0x80, 0xff}},
                                        {DType::kFloat32, Bytes{0, 0, 0x80, 0x7f}},
                                        {DType::kFloat64, Bytes{0, 0, 0, 0, 0, 0, 0xf0, 0x7f}}}) {
    const EnvSpec spec = {Must(Spec::Create({{"obs", {}, dtype}})), 2};
    EXPECT_TRUE(Fails(CheckAct({.observations = infinity}, spec, 1), "NaN or infinity"));
    Bytes finite = infinity;
    --finite.back();
    EXPECT_TRUE(CheckAct({.observations = finite}, spec, 1).ok());
  }
}

TEST(Checks, ActionsMustBeInRangeAndGroupsMustFitAMessage) {
  const std::vector<int64_t> outside = {0, 2};
  EXPECT_TRUE(CheckActions({0, 0, 0, kActions, kPolicy}, MaskedSpec(), 2).ok());
  EXPECT_TRUE(Fails(CheckActions({0, 0, 0, outside, kPolicy}, MaskedSpec(), 2), "action 2"));
  EXPECT_TRUE(Fails(CheckActions({0, 0, 0, kActions, kRewards}, MaskedSpec(), 2), "action_probs"));
  const EnvSpec large = {Must(Spec::Create({{"obs", {1 << 20}}})), 2};
  EXPECT_TRUE(CheckGroupFits(large, 31).ok());
  EXPECT_TRUE(Fails(CheckGroupFits(large, 32), "lower actors.envs"));
}

}  // namespace
}  // namespace rollpack
