#include "learner/run.h"

#include <atomic>
#include <memory>
#include <utility>

#include "learner/devices.h"
#include "learner/saved_buffer.h"
#include "learner/seeds.h"
#include "learner/setup.h"
#include "learner/torch_learner.h"
#include "learner/trainer.h"
#include "schema/status.h"

namespace rollpack {
namespace {

class Run {
 public:
  Run(const RunOptions& options, RunFolder folder)
      : options_(options), config_(options.config), folder_(std::move(folder)) {}

  // The server's threads use the learner and the buffer, and a checkpoint's uses the server.
  ~Run() {
    trainer_.reset();
    server_.reset();
  }

  absl::Status SetUp() {
    absl::Status why_no_gpu;
    RETURN_IF_ERROR(OpenLanes(why_no_gpu));
    SetTorchThreads(static_cast<int>(config_.learner.threads));
    summary_.algorithm = config_.learner.algorithm;

    ASSIGN_OR_RETURN(resumed_, folder_.LoadNewestCheckpoint());
    if (resumed_) {
      RETURN_IF_ERROR(About("cannot resume", CheckResumable(resumed_->config, config_)));
      summary_.progress = AfterRestart(resumed_->progress);
      RETURN_IF_ERROR(PlanFor(resumed_->env));
    }
    ServerOptions serving = ServerOptionsFor(config_, summary_.progress.batches);
    serving.address = options_.address;
    serving.security = options_.security;
    if (resumed_) serving.spec = resumed_->env;
    serving.log = [this](const std::string& line) {
      if (logging_) folder_.Log(line);
    };
    ASSIGN_OR_RETURN(server_, Server::Listen(std::move(serving)));
    RETURN_IF_ERROR(folder_.Begin(config_, server_->address()));
    logging_ = true;
    if (!why_no_gpu.ok()) folder_.Log(MessageOf(why_no_gpu));
    folder_.Log(absl::StrCat("listening on ", server_->address(), ", training on ", summary_.device,
                             " from step ", summary_.progress.ledger.trained));
    options_.on_listening(server_->address(), summary_.device);
    return absl::OkStatus();
  }

  absl::Status Go() {
    absl::Status status = TrainAndEvaluate();
    const bool interrupted = absl::IsCancelled(status);
    if (interrupted) status = absl::OkStatus();
    server_->Stop(status, interrupted && options_.may_return());
    status.Update(timeline_.Finish());
    // A model or a batch that memory cannot hold is a mistake in the configuration.
    if (!trainer_ && (absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status))) {
      status = Invalid(status.message());
      if (folder_.Abandon()) return status;
    }
    if (trainer_) trainer_->Describe(summary_);
    summary_.status = !status.ok() ? "failed" : interrupted ? "interrupted" : "finished";
    summary_.error = MessageOf(status);
    folder_.Log(absl::StrCat(summary_.status, status.ok() ? "" : ": ", summary_.error));
    status.Update(folder_.WriteSummary(summary_.Json()));
    return status;
  }

 private:
  absl::Status OpenLanes(absl::Status& why_no_gpu) {
    auto device = OpenTorchDevice(config_.learner.device, config_, &why_no_gpu);
    RETURN_IF_ERROR(About("learner.device", device.status()));
    summary_.device = (*device)->name();
    ASSIGN_OR_RETURN(lanes_.training, OpenLane(*device, Device::Priority::kNormal));
    ASSIGN_OR_RETURN(lanes_.inference, OpenLane(*device, Device::Priority::kHigh));
    if (config_.eval.device != "learner") {
      const auto own = OpenTorchDevice(config_.eval.device, config_);
      RETURN_IF_ERROR(About("eval.device", own.status()));
      if ((*own)->name() != summary_.device) device = own;
    }
    if (config_.eval.episodes == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(lanes_.evaluation, OpenLane(*device, Device::Priority::kNormal));
    return absl::OkStatus();
  }

  // Also makes the buffer, or loads the one that a resumed run had.
  absl::Status PlanFor(const EnvSpec& env) {
    env_ = env;
    ASSIGN_OR_RETURN(plan_, Plan::For(config_, env_));
    ReplayOptions replay = plan_.replay;
    replay.device = Traced(lanes_.training->device(), timeline_);
    replay.seed = SeedFor(config_.run.seed, summary_.progress.batches);
    replay.gather_threads = config_.learner.gather_threads;
    const bool loads = resumed_ && !plan_.is_queue() && exists(folder_.buffer_path());
    ASSIGN_OR_RETURN(buffer_, loads ? LoadSavedBuffer(folder_.buffer_path(), replay)
                                    : ReplayBuffer::Create(replay));
    return absl::OkStatus();
  }

  absl::Status Build() {
    if (!resumed_) {
      ASSIGN_OR_RETURN(const EnvSpec env,
                       Await(*server_, options_.interruption, [&] { return server_->spec(); }));
      RETURN_IF_ERROR(PlanFor(env));
    } else if (!plan_.is_queue()) {
      folder_.Log(absl::StrCat("the buffer resumes with ", buffer_->stats().size, " rows"));
    }
    ASSIGN_OR_RETURN(learner_, CreateTorchLearner(config_, env_, plan_, buffer_->batch_spec(),
                                                  std::move(lanes_), timeline_));
    if (resumed_) RETURN_IF_ERROR(learner_->Load(resumed_->arrays));
    resumed_.reset();
    return config_.run.trace ? timeline_.Trace(folder_.trace_path()) : absl::OkStatus();
  }

  absl::Status TrainAndEvaluate() {
    RETURN_IF_ERROR(Build());
    Trainer& trainer = trainer_.emplace(
        RunParts{config_, env_, plan_, folder_, *server_, *buffer_, *learner_, timeline_},
        summary_.progress);
    absl::Status status = trainer.Train([&] { return !options_.interruption().ok(); });
    status.Update(options_.interruption());
    const bool evaluates = status.ok() && config_.eval.episodes > 0;
    if (evaluates) status = trainer.evaluations().Start(trainer.progress());
    absl::Status saved = trainer.SaveLastCheckpoint();
    if (!saved.ok() && (status.ok() || absl::IsCancelled(status))) return saved;
    if (!evaluates || !status.ok()) return status;
    ASSIGN_OR_RETURN(const Evaluation last, Await(*server_, options_.interruption, [&] {
                       return trainer.evaluations().TakeResult();
                     }));
    summary_.evaluation = last.report;
    return trainer.Record(last);
  }

  const RunOptions& options_;
  const Config& config_;
  RunFolder folder_;
  std::atomic<bool> logging_ = false;  // Peers may come before the folder has a log.
  Summary summary_;
  std::optional<Checkpoint> resumed_;
  Timeline timeline_;
  Lanes lanes_;
  std::unique_ptr<Server> server_;
  EnvSpec env_;
  Plan plan_;
  std::unique_ptr<ReplayBuffer> buffer_;
  std::unique_ptr<Learner> learner_;
  std::optional<Trainer> trainer_;
};

}  // namespace

absl::Status RunLearner(const RunOptions& options) {
  ASSIGN_OR_RETURN(RunFolder folder, RunFolder::Claim(options.folder, options.resume));
  Run run(options, std::move(folder));
  RETURN_IF_ERROR(run.SetUp());
  return run.Go();
}

}  // namespace rollpack
