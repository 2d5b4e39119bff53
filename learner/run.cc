#include "learner/run.h"

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "learner/trainer.h"
#include "schema/status.h"
#include "service/recorder.h"

namespace rollpack {
namespace {

class Run {
 public:
  Run(const RunOptions& options, RunFolder folder)
      : options_(options), folder_(std::move(folder)) {}

  // The server's threads use the algorithm and the buffer.
  ~Run() { server_.reset(); }

  absl::Status SetUp() {
    const Config& config = options_.config;
    const bool is_auto = config.learner.device == "auto";
    const absl::Status opened = OpenLanes(is_auto ? "cuda" : config.learner.device);
    RETURN_IF_ERROR(About("learner.device", is_auto && !opened.ok() ? OpenLanes("cpu") : opened));
    SetTorchThreads(static_cast<int>(config.learner.threads));

    ASSIGN_OR_RETURN(resumed_, folder_.LoadNewestCheckpoint());
    if (resumed_) {
      RETURN_IF_ERROR(About("cannot resume", CheckResumable(resumed_->config, config)));
      summary_.progress = AfterRestart(resumed_->progress);
    }
    ASSIGN_OR_RETURN(server_, Server::Listen(MakeServerOptions()));
    RETURN_IF_ERROR(folder_.Begin(config, server_->address()));
    logging_ = true;
    if (!opened.ok()) folder_.Log(MessageOf(opened));
    folder_.Log(absl::StrCat("listening on ", server_->address(), ", training on ", summary_.device,
                             " from step ", summary_.progress.ledger.trained));
    options_.on_listening(server_->address(), summary_.device);
    return absl::OkStatus();
  }

  absl::Status Go() {
    absl::Status status = TrainAndEvaluate();
    const bool interrupted = absl::IsCancelled(status);
    if (interrupted) status = absl::OkStatus();
    server_->Stop(status);
    // A model or a batch that memory cannot hold is a mistake in the configuration.
    if (!trainer_ && (absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status))) {
      status = Invalid(status.message());
      if (folder_.Abandon()) return status;
    }
    if (trainer_) summary_.progress = trainer_->progress();
    summary_.status = !status.ok() ? "failed" : interrupted ? "interrupted" : "finished";
    summary_.error = MessageOf(status);
    folder_.Log(absl::StrCat(summary_.status, status.ok() ? "" : ": ", summary_.error));
    status.Update(folder_.WriteSummary(summary_.Json()));
    return status;
  }

 private:
  absl::Status OpenLanes(const std::string& name) {
    ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, Device::Open(name));
    ASSIGN_OR_RETURN(training_, OpenLane(device, Device::Priority::kNormal));
    ASSIGN_OR_RETURN(inference_, OpenLane(device, Device::Priority::kHigh));
    summary_.device = device->name();
    return absl::OkStatus();
  }

  ServerOptions MakeServerOptions() {
    const Config& config = options_.config;
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;  // A resumed run must not replay old episodes.
    return {.address = options_.address,
            .insecure = options_.insecure,
            .env = config.env.toml,
            .envs = config.actors.envs,
            .seed = config.run.seed + kOdd * summary_.progress.batches,
            .spec = resumed_ ? std::optional(resumed_->env) : std::nullopt,
            .peer_timeout = std::chrono::round<std::chrono::milliseconds>(
                std::chrono::duration<double>(config.actors.timeout_seconds)),
            .log = [this](const std::string& line) {
              if (logging_) folder_.Log(line);
            }};
  }

  // Waits until `poll` gives a value.
  template <typename Poll>
  auto Await(Poll poll) -> absl::StatusOr<typename decltype(poll())::value_type> {
    while (true) {
      if (auto value = poll()) return *std::move(value);
      RETURN_IF_ERROR(options_.interruption());
      RETURN_IF_ERROR(server_->health());
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  absl::Status Build() {
    const Config& config = options_.config;
    ASSIGN_OR_RETURN(env_, Await([&] { return server_->spec(); }));
    ASSIGN_OR_RETURN(Spec recorded, RecordedSpec(env_));
    // Two complete batches and every environment's unfinished rollout fit with a batch to spare.
    ASSIGN_OR_RETURN(buffer_, ReplayBuffer::Create({.capacity = 4 * config.batch_steps(),
                                                    .spec = std::move(recorded),
                                                    .sampler = Fifo{},
                                                    .window = Rollout{config.learner.rollout},
                                                    .device = training_->device()}));
    ASSIGN_OR_RETURN(algorithm_, CreateAlgorithm({config, env_, buffer_->batch_spec(),
                                                  std::move(training_), std::move(inference_)}));
    if (resumed_) RETURN_IF_ERROR(algorithm_->Load(resumed_->arrays));
    resumed_.reset();
    return absl::OkStatus();
  }

  absl::Status TrainAndEvaluate() {
    const Config& config = options_.config;
    RETURN_IF_ERROR(Build());
    Trainer& trainer = trainer_.emplace(
        Trainer::Parts{config, env_, folder_, *server_, *buffer_, *algorithm_}, summary_.progress);
    absl::Status status = trainer.Train([&] { return !options_.interruption().ok(); });
    status.Update(options_.interruption());
    // Either way recording ends first, so that the checkpoint's ledger is the summary's.
    const bool evaluates = status.ok() && config.eval.episodes > 0;
    if (evaluates) {
      server_->StartEvaluation(config.eval.episodes);
    } else {
      server_->Stop(absl::IsCancelled(status) ? absl::OkStatus() : status);
    }
    absl::Status saved = trainer.SaveCheckpoint();
    if (!saved.ok() && (status.ok() || absl::IsCancelled(status))) return saved;
    if (!evaluates) return status;
    ASSIGN_OR_RETURN(summary_.evaluation, Await([&] { return server_->evaluation(); }));
    return absl::OkStatus();
  }

  const RunOptions& options_;
  RunFolder folder_;
  std::atomic<bool> logging_ = false;  // Peers may come before the folder has a log.
  Summary summary_;
  std::optional<Checkpoint> resumed_;
  std::unique_ptr<Lane> training_;
  std::unique_ptr<Lane> inference_;
  std::unique_ptr<Server> server_;
  EnvSpec env_;
  std::unique_ptr<ReplayBuffer> buffer_;
  std::unique_ptr<Algorithm> algorithm_;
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
