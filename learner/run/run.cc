#include "rollpack/learner/run.h"

#include <atomic>
#include <memory>
#include <utility>

#include <absl/strings/match.h>

#include "learner/checkpoint/initial_run.h"
#include "learner/checkpoint/saved_buffer.h"
#include "learner/config/seeds.h"
#include "learner/metrics/device_wrappers.h"
#include "learner/ranks/rank_setup.h"
#include "learner/run/loop/trainer.h"
#include "learner/run/setup.h"
#include "learner/training/learner.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class Run {
 public:
  Run(const RunOptions& options, Backend& backend, RunFolder folder)
      : options_(options),
        backend_(backend),
        ranks_(options.ranks),
        config_(options.config),
        folder_(std::move(folder)) {}

  // The order matters: the checkpoint thread uses the server, and the server's threads use the
  // learner and the buffer.
  ~Run() {
    trainer_.reset();
    server_.reset();
  }

  absl::Status SetUp() {
    absl::Status why_no_gpu;
    RETURN_IF_ERROR(CheckRanksAgree(config_, ranks_));
    RETURN_IF_ERROR(OpenStreams(why_no_gpu));
    RETURN_IF_ERROR(ranks_.UseDevice(summary_.device, config_.learner.collective));

    // Only rank 0's folder has checkpoints.
    ASSIGN_OR_RETURN(resumed_, folder_.LoadNewestCheckpoint());
    ASSIGN_OR_RETURN(resumed_, ShareCheckpoint(std::move(resumed_), ranks_));
    if (resumed_) {
      RETURN_IF_ERROR(About("cannot resume", CheckResumable(resumed_->config, config_)));
      if (options_.env)
        RETURN_IF_ERROR(About("cannot resume: the environment differs from the run's",
                              resumed_->env.Expect(*options_.env)));
      config_.model.fits_spaces = resumed_->config.model.fits_spaces;
      summary_.progress = AfterRestart(resumed_->progress);
      const absl::Status created = CreateLearner(resumed_->env);
      if (absl::IsResourceExhausted(created)) return Invalid(created.message());
      RETURN_IF_ERROR(created);
      RETURN_IF_ERROR(learner_->Load(resumed_->arrays));
    } else if (!config_.run.init.empty()) {
      ASSIGN_OR_RETURN(initial_, ReadInitialRun(config_.run.init));
      config_.model.fits_spaces = initial_->config.model.fits_spaces;
    }
    ServerOptions serving = ServerOptionsFor(config_, summary_.progress.batches);
    serving.address = ranks_.is_first()
                          ? options_.address
                          : NeighbouringAddress(options_.address, absl::StrCat("-", rank()));
    serving.seed = SeedOfRank(serving.seed, rank());
    serving.security = options_.security;
    if (config_.run.deterministic) serving.lockstep_actors = config_.actors.count;
    if (resumed_) serving.spec = resumed_->env;
    serving.log = [this](const std::string& line) {
      if (log_is_open_) folder_.Log(line);
    };
    ASSIGN_OR_RETURN(server_, Server::Listen(std::move(serving)));
    RETURN_IF_ERROR(SpreadActors());
    RETURN_IF_ERROR(folder_.Begin(config_, server_->address()));
    log_is_open_ = true;
    if (!why_no_gpu.ok()) folder_.Log(MessageOf(why_no_gpu));
    folder_.Log(absl::StrCat("listening on ", server_->address(), ", training on ", summary_.device,
                             " from step ", summary_.progress.ledger.trained));
    options_.on_listening(server_->address(), summary_.device);
    if (options_.resume && !resumed_)
      Notify("there is no checkpoint to resume from, so the run starts at step 0");
    return resumed_ ? AnnounceResume(*std::exchange(resumed_, std::nullopt)) : absl::OkStatus();
  }

  absl::Status RunToEnd() {
    absl::Status status = TrainAndEvaluate();
    const bool interrupted = absl::IsCancelled(status);
    if (interrupted) status = absl::OkStatus();
    ranks_.Leave(status);
    // A scheduler may restart a run that has lost a rank, so its actors wait too.
    const bool has_lost_a_rank = absl::IsAborted(status);
    server_->Stop(has_lost_a_rank ? absl::OkStatus() : status,
                  has_lost_a_rank || (interrupted && options_.may_return()));
    status.Update(timeline_.Finish());
    // A model or a batch that memory cannot hold is a mistake in the configuration.
    if (!trainer_ && (absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status))) {
      status = Invalid(status.message());
      if (folder_.Abandon()) return status;
    }
    if (trainer_) trainer_->FillSummary(summary_);
    summary_.status = !status.ok() ? "failed" : interrupted ? "interrupted" : "finished";
    summary_.algorithm = config_.learner.algorithm;
    summary_.error = MessageOf(status);
    folder_.Log(absl::StrCat(summary_.status, status.ok() ? "" : ": ", summary_.error));
    status.Update(folder_.WriteSummary(summary_.Json()));
    return status;
  }

 private:
  int64_t rank() const { return ranks_.place().rank; }
  bool evaluates() const { return config_.eval.episodes > 0 && ranks_.is_first(); }

  absl::Status SpreadActors() {
    ASSIGN_OR_RETURN(rank_addresses_, ShareAddresses(*server_, ranks_));
    std::vector<RankAddress> without_actors;
    without_actors.reserve(rank_addresses_.size());
    for (const std::string& address : rank_addresses_) without_actors.push_back({address, {}});
    server_->SetRanks(without_actors, rank());
    return absl::OkStatus();
  }

  absl::Status OpenStreams(absl::Status& why_no_gpu) {
    const Config placed = ForOwnDevice(config_, ranks_.place());
    const int64_t gpu = ranks_.place().gpu;
    auto device = OpenDevice(backend_, placed.learner.device, placed, &why_no_gpu, gpu);
    RETURN_IF_ERROR(About("learner.device", device.status()));
    summary_.device = (*device)->name();
    ASSIGN_OR_RETURN(streams_.training, backend_.CreateStream(*device, Device::Priority::kNormal));
    ASSIGN_OR_RETURN(streams_.inference, backend_.CreateStream(*device, Device::Priority::kHigh));
    if (config_.eval.device != "learner" && ranks_.is_first()) {
      const auto own = OpenDevice(backend_, placed.eval.device, placed, nullptr, gpu);
      RETURN_IF_ERROR(About("eval.device", own.status()));
      if ((*own)->name() != summary_.device) device = own;
    }
    if (!evaluates()) return absl::OkStatus();
    ASSIGN_OR_RETURN(streams_.evaluation,
                     backend_.CreateStream(*device, Device::Priority::kNormal));
    return absl::OkStatus();
  }

  // Gets the algorithm spec, and then creates the buffer or, for a resumed run, loads the saved
  // buffer.
  absl::Status CreateBuffer(const Config& fitted) {
    ASSIGN_OR_RETURN(spec_, AlgorithmSpec::For(fitted, env_));
    ReplayOptions replay = spec_.replay;
    replay.device = WithTracing(streams_.training->device(), timeline_);
    replay.seed = SeedOfRank(SeedFor(config_.run.seed, summary_.progress.batches), rank());
    replay.gather_threads = config_.learner.gather_threads;
    const bool loads = resumed_ && spec_.saves_buffer() && exists(folder_.buffer_path());
    ASSIGN_OR_RETURN(buffer_, loads ? LoadSavedBuffer(folder_.buffer_path(), spec_, replay)
                                    : ReplayBuffer::Create(replay));
    return absl::OkStatus();
  }

  absl::Status CreateLearner(const EnvSpec& env) {
    env_ = env;
    ASSIGN_OR_RETURN(Config fitted, FitToEnvironment(config_, env_, backend_));
    if (config_.model.UsesBfloat16(!streams_.training->device()->is_host()))
      fitted.model.precision = "bfloat16";
    RETURN_IF_ERROR(CreateBuffer(fitted));
    ASSIGN_OR_RETURN(learner_, Learner::Create(fitted, env_, spec_, buffer_->batch_spec(),
                                               std::move(streams_), timeline_, backend_, ranks_));
    return initial_ ? StartFrom(*std::exchange(initial_, std::nullopt)) : absl::OkStatus();
  }

  absl::Status StartFrom(const Checkpoint& source) {
    ASSIGN_OR_RETURN(const Learner::Saved snapshot, learner_->Snapshot());
    ASSIGN_OR_RETURN(Arrays arrays, snapshot());
    RETURN_IF_ERROR(TakeWeights(source, spec_, arrays));
    Notify(absl::StrCat("starting from the weights of ", config_.run.init, ", after its ",
                        source.progress.ledger.trained, " steps"));
    return learner_->Load(arrays);
  }

  void Notify(const std::string& line) const {
    folder_.Log(line);
    options_.notify(line);
  }

  absl::Status AnnounceResume(const Checkpoint& resumed) const {
    options_.notify(absl::StrCat("resuming from step ", summary_.progress.ledger.trained));
    if (spec_.saves_buffer())
      folder_.Log(absl::StrCat("the buffer resumes with ", buffer_->stats().size, " rows"));
    const std::vector<std::string> changes = ChangedKeys(resumed.config, config_);
    if (changes.empty()) return absl::OkStatus();
    for (const std::string& change : changes) Notify(change);
    ASSIGN_OR_RETURN(const std::filesystem::path kept, folder_.KeepConfig(resumed));
    Notify("the earlier settings are in " + kept.string());
    return absl::OkStatus();
  }

  // The learner cannot tell pixels from flags, or find a Dict's bytes among its other values.
  void WarnOfUnscaledBytes() const {
    const Model& policy = spec_.models.front();
    const bool has_bytes =
        policy.input.dtype == DType::kUint8 || absl::StrContains(env_.layout, "\"uint8\"");
    if (!has_bytes || policy.layers.front().type != Layer::Type::kLinear) return;
    Notify(
        "warning: an mlp reads the observation's uint8 values unscaled, and learns badly if they "
        "are pixels; divide them by 255, or set ppo.normalize_obs=true or model.type=nature");
  }

  absl::Status TrainAndEvaluate() {
    if (learner_ == nullptr) {
      ASSIGN_OR_RETURN(const EnvSpec env,
                       AwaitSpec(*server_, ranks_, rank_addresses_, options_.interruption));
      RETURN_IF_ERROR(CreateLearner(env));
      RETURN_IF_ERROR(ShareWeights(*learner_, ranks_));
    }
    WarnOfUnscaledBytes();
    if (config_.run.trace) RETURN_IF_ERROR(timeline_.Trace(folder_.trace_path()));
    Trainer& trainer =
        trainer_.emplace(RunParts{config_, env_, spec_, folder_, *server_, *buffer_, *learner_,
                                  timeline_, [this](const std::string& line) { Notify(line); },
                                  ranks_, options_.interruption, rank_addresses_},
                         summary_.progress);
    absl::Status status = trainer.Train();
    status.Update(trainer.interruption());
    if (trainer.reached_return()) summary_.evaluation = *trainer.reached_return();
    const bool evaluates_last = status.ok() && evaluates() && !trainer.reached_return();
    if (evaluates_last) status = trainer.evaluations().Start(trainer.progress());
    absl::Status saved = trainer.SaveLastCheckpoint();
    if (!saved.ok() && (status.ok() || absl::IsCancelled(status))) return saved;
    if (!evaluates_last || !status.ok()) return status;
    ASSIGN_OR_RETURN(const Evaluation last, Await(*server_, options_.interruption, [&] {
                       return trainer.evaluations().TakeResult();
                     }));
    summary_.evaluation = last.report;
    return trainer.Record(last);
  }

  const RunOptions& options_;
  Backend& backend_;
  RankGroup& ranks_;
  Config config_;
  RunFolder folder_;
  std::atomic<bool> log_is_open_ = false;  // Peers may connect before the log file is open.
  Summary summary_;
  std::optional<Checkpoint> resumed_;
  std::optional<Checkpoint> initial_;  // What run.init names, until the learner has its weights.
  Timeline timeline_;
  ComputeStreams streams_;
  std::unique_ptr<Server> server_;
  std::vector<std::string> rank_addresses_;
  EnvSpec env_;
  AlgorithmSpec spec_;
  std::unique_ptr<ReplayBuffer> buffer_;
  std::unique_ptr<Learner> learner_;
  std::optional<Trainer> trainer_;
};

absl::Status SetUpAndRun(const RunOptions& options, Backend& backend) {
  ASSIGN_OR_RETURN(RunFolder folder,
                   options.ranks.is_first()
                       ? RunFolder::Claim(options.folder, options.resume)
                       : RunFolder::ClaimForRank(options.folder, options.ranks.place().rank));
  Run run(options, backend, std::move(folder));
  RETURN_IF_ERROR(run.SetUp());
  return run.RunToEnd();
}

}  // namespace

absl::Status RunLearner(const RunOptions& options, Backend& backend) {
  absl::Status status = SetUpAndRun(options, backend);
  options.ranks.Leave(status);
  return status;
}

}  // namespace rollpack
