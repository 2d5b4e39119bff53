#include "service/durable/log_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <random>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

constexpr uint64_t kLogMagic = 0x0a474f4c4b504c52;  // "RLPKLOG\n"
constexpr size_t kWord = sizeof(uint64_t);

struct LogHeader {
  uint64_t magic;
  uint64_t version;
  // Starts each group. It is random, so that no row can be mistaken for the start of a group.
  uint64_t marker;
};

struct RecordHeader {
  uint64_t kind;
  uint64_t client;
  uint64_t number;
  uint64_t words;
  uint64_t block_bytes;
};
constexpr size_t kRecordHeaderWords = sizeof(RecordHeader) / kWord;

size_t WordsFor(size_t bytes) { return bytes / kWord + (bytes % kWord == 0 ? 0 : 1); }

// A group is its marker, the number of words in its records, those records, and their checksum.
void WriteGroup(std::FILE* file, uint64_t marker, std::span<const LogRecord> group) {
  uint64_t words = 0;
  for (const LogRecord& record : group) words += record.file_bytes() / kWord;
  const std::array<uint64_t, 2> start = {marker, words};
  std::fwrite(start.data(), kWord, start.size(), file);
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  const auto write = [&](const void* data, size_t bytes) {
    if (bytes == 0) return;
    XXH3_64bits_update(&state, data, bytes);
    std::fwrite(data, 1, bytes, file);
  };
  for (int64_t unstarted = 0; const LogRecord& record : group) {
    const RecordHeader header = {static_cast<uint64_t>(record.kind), record.client, record.number,
                                 record.words.size(), record.block.size()};
    constexpr uint64_t kPadding = 0;
    write(&header, sizeof(header));
    write(record.words.data(), record.words.size() * kWord);
    write(record.block.data(), record.block.size());
    write(&kPadding, -record.block.size() % kWord);
    // The disk starts on a long group while the rest is being copied.
    constexpr int64_t kBytesWorthStarting = 1 << 20;
    unstarted += record.file_bytes();
    if (unstarted < kBytesWorthStarting) continue;
    sync_file_range(fileno(file), 0, 0, SYNC_FILE_RANGE_WRITE);
    unstarted = 0;
  }
  const uint64_t checksum = XXH3_64bits_digest(&state);
  std::fwrite(&checksum, kWord, 1, file);
}

// Reads a group's records into `words`. Returns false unless the group is whole.
bool ReadGroup(std::FILE* file, uint64_t marker, uint64_t bytes_left,
               std::vector<uint64_t>& words) {
  std::array<uint64_t, 2> start = {};
  if (std::fread(start.data(), kWord, start.size(), file) != start.size() || start[0] != marker ||
      start[1] > bytes_left / kWord) {
    return false;
  }
  words.resize(start[1] + 1);
  if (std::fread(words.data(), kWord, words.size(), file) != words.size()) return false;
  const uint64_t checksum = words.back();
  words.pop_back();
  return checksum == XXH3_64bits(words.data(), words.size() * kWord);
}

absl::Status VisitGroup(std::span<const uint64_t> words,
                        absl::FunctionRef<absl::Status(LogRecord&)> visit) {
  while (words.size() >= kRecordHeaderWords) {
    const RecordHeader header = {words[0], words[1], words[2], words[3], words[4]};
    const std::span<const uint64_t> rest = words.subspan(kRecordHeaderWords);
    if (header.kind > static_cast<uint64_t>(LogRecord::Kind::kOpenStreams) ||
        header.words > rest.size() || WordsFor(header.block_bytes) > rest.size() - header.words) {
      break;
    }
    LogRecord record = {static_cast<LogRecord::Kind>(header.kind),
                        header.client,
                        header.number,
                        {rest.data(), rest.data() + header.words},
                        zmq::message_t(rest.data() + header.words, header.block_bytes)};
    RETURN_IF_ERROR(visit(record));
    words = rest.subspan(header.words + WordsFor(header.block_bytes));
  }
  return words.empty() ? absl::OkStatus() : absl::DataLossError("it has a malformed record");
}

bool HasMarkerAfter(std::FILE* file, int64_t offset, uint64_t marker) {
  if (fseeko(file, offset + static_cast<off_t>(kWord), SEEK_SET) != 0) return false;
  for (uint64_t word = 0; std::fread(&word, kWord, 1, file) == 1;) {
    if (word == marker) return true;
  }
  return false;
}

}  // namespace

int64_t LogRecord::file_bytes() const {
  return static_cast<int64_t>(kWord * (kRecordHeaderWords + words.size() + WordsFor(block.size())));
}

LogFile::LogFile(std::filesystem::path path, File file, uint64_t marker)
    : path_(std::move(path)), file_(std::move(file)), marker_(marker) {}

absl::StatusOr<LogFile> LogFile::Create(const std::filesystem::path& path,
                                        std::span<const LogRecord> first_group) {
  std::random_device random;
  const LogHeader header = {kLogMagic, kLogVersion,
                            std::uniform_int_distribution<uint64_t>(1)(random)};
  RETURN_IF_ERROR(ReplaceFile(path, [&](std::FILE* file) {
    std::fwrite(&header, sizeof(header), 1, file);
    WriteGroup(file, header.marker, first_group);
  }));
  ASSIGN_OR_RETURN(File file, OpenFile(path, "a"));
  return LogFile(path, std::move(file), header.marker);
}

absl::Status LogFile::Append(std::span<const LogRecord> group) {
  std::FILE* const file = file_.get();
  WriteGroup(file, marker_, group);
  if (std::ferror(file) == 0 && std::fflush(file) == 0 && fdatasync(fileno(file)) == 0) {
    // Only a restart reads the log, so its pages need not crowd the cache.
    posix_fadvise(fileno(file), 0, 0, POSIX_FADV_DONTNEED);
    return absl::OkStatus();
  }
  const int error = errno;
  return SystemError("cannot write " + Quote(path_.string()), error);
}

absl::StatusOr<int64_t> LogFile::Read(const std::filesystem::path& path,
                                      absl::FunctionRef<absl::Status(LogRecord&)> visit) {
  ASSIGN_OR_RETURN(const File file, OpenFile(path, "r"));
  LogHeader header = {};
  if (std::fread(&header, sizeof(header), 1, file.get()) != 1 || header.magic != kLogMagic)
    return absl::DataLossError("it is not a rollpack log");
  if (header.version > kLogVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it has version ", header.version, ", and this release reads up to ", kLogVersion));
  }
  const auto size = static_cast<int64_t>(file_size(path));
  int64_t offset = sizeof(header);
  for (std::vector<uint64_t> words; ReadGroup(file.get(), header.marker, size - offset, words);
       offset = ftello(file.get())) {
    RETURN_IF_ERROR(VisitGroup(words, visit));
  }
  // The first group is written atomically, and each later one only after the one before is on disk.
  const bool is_damaged =
      offset == sizeof(header) || HasMarkerAfter(file.get(), offset, header.marker);
  if (std::ferror(file.get()) != 0) return SystemError("cannot read it");
  if (is_damaged) return absl::DataLossError(absl::StrCat("it is damaged at byte ", offset));
  return size - offset;
}

}  // namespace rollpack
