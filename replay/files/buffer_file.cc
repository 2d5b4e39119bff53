// ReplayBuffer::Save and ReplayBuffer::Load (docs/buffer-file.md).

#include <cstdio>
#include <filesystem>
#include <memory>
#include <mutex>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "replay/buffer/buffer_state.h"
#include "replay/files/file_header.h"
#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::Status ReplayBuffer::Save(const std::filesystem::path& path, Timeout timeout) const {
  RETURN_IF_ERROR(state_->AwaitDownloads(timeout));
  State& state = *state_;
  {
    State::Lock lock(state.mutex);
    RETURN_IF_ERROR(state.AwaitSave(lock, Deadline(timeout)));
    state.is_saving = true;
  }
  absl::Cleanup end_save = [&] {
    const std::lock_guard lock(state.mutex);
    state.EndSave();
  };
  return ReplaceFile(path, [&](std::FILE* file) {
    ArchiveWriter out(file);
    SaveOptions(state.options, out);
    if (state.owned_contents != nullptr) state.owned_contents->table->Save(state.prefetched, out);
    state.writer_sequences.Save(out);
    out.Seal();
    std::move(end_save).Invoke();  // Other calls need not wait while the file is synced.
  });
}

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Load(
    const std::filesystem::path& path, std::shared_ptr<Device> device, Route route,
    int64_t gather_threads, const std::filesystem::path& store_path) {
  ASSIGN_OR_RETURN(const File file, OpenFile(path, "r"));
  const auto load = [&]() -> absl::StatusOr<std::unique_ptr<ReplayBuffer>> {
    ArchiveReader in(file.get());
    ASSIGN_OR_RETURN(ReplayOptions options, LoadOptions(in));
    options.device = std::move(device);
    options.route = route;
    options.path = store_path;
    options.gather_threads = gather_threads;
    ASSIGN_OR_RETURN(std::unique_ptr<ReplayBuffer> buffer, Recreate(std::move(options)));
    if (buffer->state_->owned_contents != nullptr) buffer->state_->owned_contents->table->Load(in);
    buffer->state_->writer_sequences.Load(in);
    if (!in.CheckSeal() || std::fgetc(file.get()) != EOF) return DamagedFile();
    return buffer;
  };
  absl::StatusOr<std::unique_ptr<ReplayBuffer>> buffer = load();
  RETURN_IF_ERROR(About("cannot load " + Quote(path.string()), buffer.status()));
  return buffer;
}

}  // namespace rollpack
