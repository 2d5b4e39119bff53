#include "service/serve/serve.h"

#include <thread>
#include <utility>

#include "rollpack/replay/named_counts.h"
#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"
#include "rollpack/service/server.h"
#include "rollpack/service/server_report.h"
#include "service/durable/buffer_storage.h"

namespace rollpack {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void Log(const std::string& line) {
  std::printf("%s\n", Printable(line).c_str());
  std::fflush(stdout);
}

// Writes the lines of metrics.jsonl.
class ServeMetrics {
 public:
  ServeMetrics(File file, const Server& server, BufferStorage& storage)
      : file_(std::move(file)),
        server_(server),
        storage_(storage),
        last_(storage.buffer().stats()) {}

  void AddSave(Seconds took) { saving_ += took; }

  void AppendIfDue() {
    const Clock::time_point now = Clock::now();
    const double passed = Seconds(now - reported_).count();
    if (passed < 1) return;
    const ServerStats server = server_.stats();
    const ReplayStats buffer = storage_.buffer().stats();
    nlohmann::json line = ServerReport(server, {});
    line["seconds"] = Seconds(now - start_).count();
    for (const auto& [name, value] : NamedCounts(buffer)) line["buffer"][name] = value;
    line["added_per_second"] = static_cast<double>(buffer.added - last_.added) / passed;
    line["sampled_per_second"] =
        static_cast<double>(buffer.windows_sampled - last_.windows_sampled) / passed;
    line["time"] = {{"writing", server.writing_seconds},
                    {"sampling", server.sampling_seconds},
                    {"saving", saving_.count()}};
    if (const std::optional<LogStats> log = storage_.log_stats()) {
      line["log"] = {{"bytes", log->bytes}, {"commits", log->commits}};
      line["time"]["logging"] = log->seconds;
    }
    std::fprintf(file_.get(), "%s\n", line.dump().c_str());
    std::fflush(file_.get());
    reported_ = now;
    last_ = buffer;
  }

 private:
  const File file_;
  const Server& server_;
  BufferStorage& storage_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point reported_ = start_;
  ReplayStats last_;
  Seconds saving_ = {};
};

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  const ServeConfig& config = options.config;
  const fs::path& folder = options.folder;
  File lock;
  if (exists(folder)) {
    ASSIGN_OR_RETURN(lock, LockFolder(folder));
  }
  if (exists(folder / "checkpoints"))
    return Invalid(Quote(folder.string()), " is a run's folder; choose another --out");
  ASSIGN_OR_RETURN(const auto storage, BufferStorage::Restore(folder, config, Log));
  ASSIGN_OR_RETURN(const auto server,
                   Server::Listen({.address = options.address,
                                   .security = options.security,
                                   .has_policy = false,
                                   .shares_buffer = true,
                                   .peer_timeout = Milliseconds(config.timeout_seconds),
                                   .log = Log,
                                   .journal = storage->journal()}));
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    return Invalid("cannot make the folder ", Quote(folder.string()), ": ", error.message());
  }
  if (lock == nullptr) {
    ASSIGN_OR_RETURN(lock, LockFolder(folder));
  }
  RemovePartials(folder, "address");
  RETURN_IF_ERROR(storage->Begin());
  ASSIGN_OR_RETURN(File lines, OpenLines(folder / "metrics.jsonl"));
  ServeMetrics metrics(std::move(lines), *server, *storage);
  RETURN_IF_ERROR(ReplaceFile(folder / "address", server->address() + "\n"));
  options.on_listening(server->address(), storage->buffer().stats().size);
  server->Start(storage->buffer(), nullptr);

  Clock::time_point saved = Clock::now();
  absl::Status last_save;
  while (!options.stop() && server->health().ok()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    metrics.AppendIfDue();
    const Clock::time_point now = Clock::now();
    const bool is_time = config.save_seconds > 0 && now - saved >= Seconds(config.save_seconds);
    const bool may_retry = last_save.ok() || now - saved >= std::chrono::minutes(1);
    if (!is_time && !(may_retry && storage->has_long_log())) continue;
    server->SetPaused(true);
    // A failed save is only logged, because exiting would lose the unsaved rows.
    if (last_save = storage->Save(); !last_save.ok()) Log(MessageOf(last_save));
    server->SetPaused(false);
    saved = Clock::now();
    metrics.AddSave(saved - now);
  }
  server->Stop(absl::OkStatus(), /*may_return=*/true);
  RETURN_IF_ERROR(storage->Save());
  Log(absl::StrCat("saved ", storage->buffer().stats().size, " rows"));
  return server->health();
}

}  // namespace rollpack
