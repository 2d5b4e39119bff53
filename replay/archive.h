// The bytes of a saved buffer: little-endian numbers and raw memory, under a running checksum.
#ifndef ROLLPACK_REPLAY_ARCHIVE_H_
#define ROLLPACK_REPLAY_ARCHIVE_H_

#include <cstdint>
#include <cstdio>
#include <memory>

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

// A failed write shows in the file's error flag.
class ArchiveWriter {
 public:
  explicit ArchiveWriter(std::FILE* file) : file_(file) {}

  void Bytes(const void* data, int64_t bytes);
  void Integer(int64_t value) { Bytes(&value, sizeof(value)); }
  void Real(double value) { Bytes(&value, sizeof(value)); }
  // Writes the checksum of all that came before.
  void Seal() { Integer(static_cast<int64_t>(checksum_.value())); }

 private:
  std::FILE* file_;
  Checksum checksum_;
};

// After the first thing that is wrong, ok() is false and every number read is the least allowed,
// so a caller may use what it reads at once and look at ok() in its loops.
class ArchiveReader {
 public:
  explicit ArchiveReader(std::FILE* file) : file_(file) {}

  bool ok() const { return ok_; }
  // Returns ok().
  bool Require(bool condition) { return ok_ = ok_ && condition; }

  void Bytes(void* data, int64_t bytes);
  int64_t Integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX);
  double Real(double least, double most);
  bool CheckSeal();

 private:
  std::FILE* file_;
  Checksum checksum_;
  bool ok_ = true;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_ARCHIVE_H_
