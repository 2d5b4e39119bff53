#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

#include <absl/strings/str_split.h>

#include "learner/checkpoint/checkpoint.h"
#include "replay/files/file_header.h"
#include "rollpack/replay_buffer.h"
#include "rollpack/schema/checks.h"
#include "rollpack/schema/codec.h"
#include "rollpack/schema/episode_sums.h"
#include "rollpack/schema/files.h"
#include "rollpack/schema/status.h"
#include "service/durable/recover.h"

namespace rollpack {
namespace {

// Decodes it, checks it as a session would, and sees that it survives another trip.
bool Messages(std::string_view bytes) {
  static const EnvSpec spec = {
      *Spec::Create({{"obs", {1}, DType::kUint8}, {"action_mask", {2}, DType::kBool}}), 2};
  Decoder decoder;
  const absl::StatusOr<Message> message =
      decoder.Decode({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  if (!message.ok()) return false;
  if (const auto* act = std::get_if<Act>(&*message);
      act != nullptr && CheckAct(*act, spec, 2).ok()) {
    EpisodeSums().Follow(spec, *act, [](int64_t /*env*/, const Episode& /*episode*/) {});
  } else if (const auto* reply = std::get_if<Actions>(&*message)) {
    CheckActions(*reply, spec, 2).IgnoreError();
  } else if (const auto* insert = std::get_if<Insert>(&*message)) {
    CheckBlock(insert->fields, insert->rows, 0).IgnoreError();
  } else if (const auto* declare = std::get_if<Declare>(&*message)) {
    CheckGroupFits(declare->spec, kMaxActorEnvs).IgnoreError();
  }
  if (!Decoder().Decode(Encoder().Encode(*message)).ok()) std::abort();
  return true;
}

// Sets the checksum that ends at `end`, and covers the bytes from `begin`. A fuzzer would never get
// past a checksum otherwise.
void Seal(std::string& bytes, int64_t end, int64_t begin = 0) {
  if (end < 8) return;
  Checksum checksum;
  checksum.Add(bytes.data() + begin, end - 8 - begin);
  const uint64_t seal = checksum.value();
  std::memcpy(&bytes[end - 8], &seal, 8);
}

// Whatever loads must also be safe to use.
void Use(ReplayBuffer& buffer) {
  constexpr std::chrono::seconds kNoWait(0);
  const Spec spec = buffer.options().spec;
  const std::vector<std::byte> zeros(spec.row_bytes());
  const std::vector<Column> columns(spec.size(), {zeros.data(), 0});
  for (int turn = 0; turn < 12; ++turn) {
    const absl::StatusOr<Batch> batch = buffer.Sample(2, nullptr, kNoWait);
    if (batch.ok()) buffer.UpdatePriorities(batch->ids(), std::array{2.0}).IgnoreError();
    buffer.Add({1, columns}, kNoWait).IgnoreError();
    if (batch.ok()) buffer.Update(batch->ids(), columns).IgnoreError();
    if (batch.ok() && turn % 4 == 0) buffer.Remove(batch->ids()).IgnoreError();
  }
  buffer.Episodes().IgnoreError();
  buffer.Clear().IgnoreError();
}

bool BufferFiles(std::string_view given) {
  static const int memory = memfd_create("buffer", MFD_CLOEXEC);
  std::string bytes(given);
  const auto header = [&](int64_t& end) {
    const File file(fmemopen(bytes.data(), bytes.size(), "r"));
    ArchiveReader in(file.get());
    absl::StatusOr<ReplayOptions> options = LoadOptions(in);
    end = std::ftell(file.get());
    return options;
  };
  int64_t end = 0;
  if (bytes.empty()) return false;
  header(end).IgnoreError();
  Seal(bytes, end);
  Seal(bytes, std::ssize(bytes));
  // A header may rightly ask for more memory than a fuzzer has.
  if (const auto options = header(end);
      options.ok() && (options->capacity > 256 || options->spec.row_bytes() > 4096)) {
    return false;
  }
  if (ftruncate(memory, 0) != 0 || pwrite(memory, bytes.data(), bytes.size(), 0) < 0) std::abort();
  const auto buffer = ReplayBuffer::Load(absl::StrCat("/proc/self/fd/", memory));
  if (buffer.ok()) Use(**buffer);
  return buffer.ok();
}

// A temporary folder that holds the snapshot which the golden log continues.
class SnapshotFolder {
 public:
  SnapshotFolder() {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
    std::filesystem::copy_file(ROLLPACK_GOLDEN "/log-1/buffer.rpb", files().snapshot);
  }
  ~SnapshotFolder() { std::filesystem::remove_all(path_); }
  SnapshotFolder(const SnapshotFolder&) = delete;
  SnapshotFolder& operator=(const SnapshotFolder&) = delete;

  ServedFiles files() const { return ServedFiles(path_); }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "rollpack-fuzz-XXXXXX";
};

// After the file's three words, a group is a marker, a count, that many words, and their checksum.
void SealGroups(std::string& bytes) {
  for (int64_t at = 24; at + 24 <= std::ssize(bytes);) {
    uint64_t words = 0;
    std::memcpy(&words, &bytes[at + 8], 8);
    if (words > (bytes.size() - at - 24) / 8) return;
    const int64_t end = at + 24 + 8 * static_cast<int64_t>(words);
    Seal(bytes, end, at + 16);
    at = end;
  }
}

bool Logs(std::string_view given) {
  static const SnapshotFolder folder;
  std::string bytes(given);
  SealGroups(bytes);
  std::ofstream(folder.files().log, std::ios::binary) << bytes;
  const absl::StatusOr<Recovered> recovered = Recover(folder.files(), 1);
  if (recovered.ok()) Use(*recovered->buffer);
  return recovered.ok();
}

// As a whole file, and as the metadata of a file whose checksum is right.
bool Checkpoints(std::string_view bytes) {
  if (DecodeCheckpoint(bytes).ok()) return true;
  const std::vector<std::string> parts = absl::StrSplit(std::string(bytes), '\0');
  const auto is_ascii = [](char letter) { return static_cast<unsigned char>(letter) < 128; };
  if (parts.size() != 3 || !std::ranges::all_of(bytes, is_ascii)) return false;
  const TensorFile file = {
      {{"rollpack_version", "1"}, {"config", parts[0]}, {"env", parts[1]}, {"progress", parts[2]}},
      {}};
  return DecodeCheckpoint(EncodeSafetensors(file)).ok();
}

}  // namespace

const std::map<std::string, bool (*)(std::string_view)>& FuzzTargets() {
  static const std::map<std::string, bool (*)(std::string_view)> targets = {
      {"message", Messages}, {"buffer", BufferFiles}, {"log", Logs}, {"checkpoint", Checkpoints}};
  return targets;
}

}  // namespace rollpack
