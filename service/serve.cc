#include "service/serve.h"

#include <thread>
#include <utility>

#include "replay/named_counts.h"
#include "schema/files.h"
#include "schema/status.h"
#include "service/server.h"
#include "service/server_report.h"

namespace rollpack {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr const char* kBuffer = "buffer.rpb";

// The limiter may change. All else decides what the saved rows mean.
absl::Status CheckSame(const ReplayOptions& saved, const ReplayOptions& wanted) {
  if (saved.capacity != wanted.capacity) return Invalid("its capacity is ", saved.capacity);
  if (saved.sampler != wanted.sampler) return Invalid("it has another sampler");
  if (saved.window != wanted.window) return Invalid("it has another window");
  for (const Field& field : wanted.spec.fields()) {
    const std::optional<size_t> own = saved.spec.Find(field.name);
    if (!own || saved.spec[*own] != field) return FieldError(field.name, "is not as it was saved");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<ReplayBuffer>> Restore(const fs::path& path,
                                                      const ReplayOptions& wanted) {
  if (!exists(path)) return ReplayBuffer::Create(wanted);
  ASSIGN_OR_RETURN(auto buffer,
                   ReplayBuffer::Load(path, nullptr, Route::kAuto, wanted.gather_threads));
  if (buffer->options().fields_follow) return ReplayBuffer::Create(wanted);  // It holds nothing.
  if (const absl::Status same = CheckSame(buffer->options(), wanted); !same.ok()) {
    return Invalid("cannot restore ", Quote(path.string()), ": ", same.message(),
                   "; change the configuration back, or choose another --out");
  }
  RETURN_IF_ERROR(buffer->SetLimiter(wanted.limiter));
  return buffer;
}

void Log(const std::string& line) {
  std::printf("%s\n", Printable(line).c_str());
  std::fflush(stdout);
}

void AppendMetrics(std::FILE* file, Seconds seconds, const Server& server,
                   const ReplayBuffer& buffer) {
  nlohmann::json line = ServerReport(server.stats(), {});
  line["seconds"] = seconds.count();
  for (const auto& [name, value] : NamedCounts(buffer.stats())) line["buffer"][name] = value;
  std::fprintf(file, "%s\n", line.dump().c_str());
  std::fflush(file);
}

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
  ASSIGN_OR_RETURN(const auto buffer, Restore(folder / kBuffer, config.buffer));
  ASSIGN_OR_RETURN(const auto server,
                   Server::Listen({.address = options.address,
                                   .security = options.security,
                                   .has_policy = false,
                                   .shares_buffer = true,
                                   .peer_timeout = Milliseconds(config.timeout_seconds),
                                   .log = Log}));
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    return Invalid("cannot make the folder ", Quote(folder.string()), ": ", error.message());
  }
  if (lock == nullptr) {
    ASSIGN_OR_RETURN(lock, LockFolder(folder));
  }
  for (const char* own : {kBuffer, "address"}) RemovePartials(folder, own);
  ASSIGN_OR_RETURN(const File metrics, OpenFile(folder / "metrics.jsonl", "a"));
  RETURN_IF_ERROR(ReplaceFile(folder / "address", server->address() + "\n"));
  options.on_listening(server->address(), buffer->stats().size);
  server->Start(*buffer, nullptr);

  const Clock::time_point start = Clock::now();
  Clock::time_point reported = start;
  Clock::time_point saved = start;
  while (!options.stop() && server->health().ok()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (Clock::now() - reported >= std::chrono::seconds(1)) {
      reported = Clock::now();
      AppendMetrics(metrics.get(), reported - start, *server, *buffer);
    }
    if (config.save_seconds == 0 || Clock::now() - saved < Seconds(config.save_seconds)) continue;
    server->SetPaused(true);
    // Ending here would lose the rows that could not be saved.
    if (const absl::Status status = buffer->Save(folder / kBuffer); !status.ok())
      Log(MessageOf(status));
    server->SetPaused(false);
    saved = Clock::now();
  }
  server->Stop(absl::OkStatus(), /*may_return=*/true);
  RETURN_IF_ERROR(buffer->Save(folder / kBuffer));
  Log(absl::StrCat("saved ", buffer->stats().size, " rows"));
  return server->health();
}

}  // namespace rollpack
