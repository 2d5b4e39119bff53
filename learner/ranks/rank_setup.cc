#include "learner/ranks/rank_setup.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "rollpack/replay/worker_pool.h"
#include "rollpack/schema/codec.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// What a rank tells the others while they wait for the first actor.
struct Waiting {
  ActorLoad load;
  int32_t has_spec;
  absl::StatusCode stop_code;
};

absl::StatusOr<EnvSpec> ShareSpec(const std::optional<EnvSpec>& own, size_t from,
                                  RankGroup& ranks) {
  Encoder encoder;
  const std::span<const uint8_t> bytes =
      own ? encoder.Encode(Declare{*own}) : std::span<const uint8_t>();
  ASSIGN_OR_RETURN(const std::vector<std::string> all,
                   ranks.Exchange({bytes.begin(), bytes.end()}));
  ASSIGN_OR_RETURN(
      const Message message,
      Decoder().Decode({reinterpret_cast<const uint8_t*>(all[from].data()), all[from].size()}));
  return std::get<Declare>(message).spec;
}

}  // namespace

absl::Status CheckRanksAgree(const Config& config, RankGroup& ranks) {
  if (ranks.size() == 1) {
    if (config.learner.count == 1) return absl::OkStatus();
    return Invalid("learner.count: is ", config.learner.count,
                   ", but the learner was started alone");
  }
  Config shared = config;
  shared.learner.device = shared.eval.device = "auto";
  shared.learner.threads = shared.learner.gather_threads = 0;
  shared.learner.count = shared.learner.socket_threads = 1;
  shared.learner.max_gpu_gb = 0;
  ASSIGN_OR_RETURN(const std::vector<std::string> all, ranks.Exchange(FormatConfig(shared)));
  const auto other =
      std::ranges::find_if(all, [&](const std::string& one) { return one != all[0]; });
  if (other == all.end()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Config first, ParseConfig(all.front(), "rank 0's configuration"));
  ASSIGN_OR_RETURN(const Config second, ParseConfig(*other, "a rank's configuration"));
  const std::vector<std::string> changes = ChangedKeys(first, second);
  return Invalid("rank ", other - all.begin(), " has another configuration than rank 0: ",
                 changes.empty() ? "[env] differs" : changes.front());
}

Config ForOwnDevice(Config config, const RankPlace& place) {
  if (place.size == 1) return config;
  for (std::string* device : {&config.learner.device, &config.eval.device}) {
    if (*device == "cuda") *device = absl::StrCat("cuda:", place.gpu);
  }
  if (config.learner.threads == 0)
    config.learner.threads = std::max<int64_t>(WorkerPool::Cores() / place.ranks_on_machine, 1);
  return config;
}

absl::StatusOr<std::optional<Checkpoint>> ShareCheckpoint(std::optional<Checkpoint> own,
                                                          RankGroup& ranks) {
  if (ranks.size() == 1) return own;
  ASSIGN_OR_RETURN(const std::vector<std::string> all,
                   ranks.Exchange(own ? EncodeCheckpoint(*own) : std::string()));
  if (all.front().empty()) return std::nullopt;
  return DecodeCheckpoint(all.front());
}

absl::Status ShareWeights(Learner& learner, RankGroup& ranks) {
  if (ranks.size() == 1) return absl::OkStatus();
  std::string bytes;
  if (ranks.is_first()) {
    ASSIGN_OR_RETURN(const Learner::Saved snapshot, learner.Snapshot());
    ASSIGN_OR_RETURN(Arrays arrays, snapshot());
    bytes = EncodeSafetensors({{}, std::move(arrays)});
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> all, ranks.Exchange(bytes));
  ASSIGN_OR_RETURN(const TensorFile file, DecodeSafetensors(all.front()));
  return learner.Load(file.arrays);
}

absl::StatusOr<std::vector<std::string>> ShareAddresses(const Server& server, RankGroup& ranks) {
  const RankPlace& place = ranks.place();
  std::string own = server.address();
  if (!place.host.empty() && (own.starts_with("tcp://0.0.0.0:") || own.starts_with("tcp://[::]:")))
    own = "tcp://" + place.host + own.substr(own.rfind(':'));
  ASSIGN_OR_RETURN(std::vector<std::string> all, ranks.Exchange(own));
  if (!place.spreads_actors) all.clear();
  return all;
}

absl::StatusOr<EnvSpec> AwaitSpec(Server& server, RankGroup& ranks,
                                  const std::vector<std::string>& addresses,
                                  const std::function<absl::Status()>& interruption) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    RETURN_IF_ERROR(server.health());
    const std::optional<EnvSpec> own = server.spec();
    const absl::Status stop = interruption();
    ASSIGN_OR_RETURN(const std::vector<Waiting> all,
                     ranks.ExchangeValues(Waiting{server.load(), own ? 1 : 0, stop.code()}));
    std::vector<RankAddress> loads;
    loads.reserve(addresses.size());
    for (size_t rank = 0; rank < addresses.size(); ++rank)
      loads.push_back({addresses[rank], all[rank].load});
    server.SetRanks(loads, ranks.place().rank);
    if (const auto first = std::ranges::find(all, 1, &Waiting::has_spec); first != all.end()) {
      ASSIGN_OR_RETURN(EnvSpec spec, ShareSpec(own, first - all.begin(), ranks));
      RETURN_IF_ERROR(About("the ranks' actors have different environments", server.Expect(spec)));
      return spec;
    }
    for (size_t rank = 0; rank < all.size(); ++rank) {
      if (all[rank].stop_code == absl::StatusCode::kOk) continue;
      ranks.Leave(absl::OkStatus());  // Every rank leaves here.
      return stop.ok()
                 ? absl::Status(all[rank].stop_code, absl::StrCat("rank ", rank, " has stopped"))
                 : stop;
    }
  }
}

}  // namespace rollpack
