// Writes and reads a buffer file: little-endian numbers and raw memory, with a running checksum.
#ifndef ROLLPACK_REPLAY_FILES_ARCHIVE_H_
#define ROLLPACK_REPLAY_FILES_ARCHIVE_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace rollpack {

// XXH3-64 of all the bytes given so far.
class Checksum {
 public:
  Checksum();
  void Add(const void* data, int64_t bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<void> state_;
};

// The methods return no errors. A failed write sets the file's error flag (std::ferror).
class ArchiveWriter {
 public:
  explicit ArchiveWriter(std::FILE* file) : file_(file) {}

  void Bytes(const void* data, int64_t bytes);
  void Integer(int64_t value) { Bytes(&value, sizeof(value)); }
  void Real(double value) { Bytes(&value, sizeof(value)); }
  void Text(const std::string& text) {
    Integer(std::ssize(text));
    Bytes(text.data(), std::ssize(text));
  }
  // Writes the checksum of all that came before.
  void Seal() { Integer(static_cast<int64_t>(checksum_.value())); }

 private:
  std::FILE* file_;
  Checksum checksum_;
};

// After the first failed read or check, ok() is false and every number that is read equals its
// `min`. So a caller may use each number at once, and needs to test ok() only in its loops.
class ArchiveReader {
 public:
  explicit ArchiveReader(std::FILE* file) : file_(file) {}

  bool ok() const { return ok_; }
  // Marks the file as damaged unless `condition` holds. Returns ok().
  bool Require(bool condition) { return ok_ = ok_ && condition; }

  void Bytes(void* data, int64_t bytes);
  int64_t Integer(int64_t min = INT64_MIN, int64_t max = INT64_MAX);
  double Real(double min, double max);
  std::string Text(int64_t max_bytes) {
    std::string text(Integer(0, max_bytes), 0);
    Bytes(text.data(), std::ssize(text));
    return text;
  }
  bool CheckSeal();

  // Reads the file's format version, which `version` returns from then on.
  int64_t ReadVersion() { return version_ = Integer(1); }
  int64_t version() const { return version_; }

 private:
  std::FILE* file_;
  Checksum checksum_;
  bool ok_ = true;
  int64_t version_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_FILES_ARCHIVE_H_
