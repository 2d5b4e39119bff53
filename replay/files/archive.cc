#include "replay/files/archive.h"

#define XXH_INLINE_ALL  // So that programs which link the buffer need no xxHash library.
#include <utility>

#include <xxhash.h>

namespace rollpack {

Checksum::Checksum() {
  auto state = std::make_shared<XXH3_state_t>();
  XXH3_64bits_reset(state.get());
  state_ = std::move(state);
}

void Checksum::Add(const void* data, int64_t bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), data, bytes);
}

uint64_t Checksum::value() const {
  return XXH3_64bits_digest(static_cast<const XXH3_state_t*>(state_.get()));
}

void ArchiveWriter::Bytes(const void* data, int64_t bytes) {
  if (std::ferror(file_) != 0) return;
  checksum_.Add(data, bytes);
  std::fwrite(data, 1, bytes, file_);
}

void ArchiveReader::Bytes(void* data, int64_t bytes) {
  if (ok_ && Require(std::cmp_equal(std::fread(data, 1, bytes, file_), bytes))) {
    checksum_.Add(data, bytes);
  }
}

int64_t ArchiveReader::Integer(int64_t min, int64_t max) {
  int64_t value = min;
  Bytes(&value, sizeof(value));
  return Require(value >= min && value <= max) ? value : min;
}

double ArchiveReader::Real(double min, double max) {
  double value = min;
  Bytes(&value, sizeof(value));
  return Require(value >= min && value <= max) ? value : min;
}

bool ArchiveReader::CheckSeal() {
  const auto expected = static_cast<int64_t>(checksum_.value());
  Integer(expected, expected);
  return ok_;
}

}  // namespace rollpack
