#include "replay/encoding/word_patch.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rollpack {
namespace {

// A patch has a mask for each 64 whole words of the frame, with a bit for each word that differs.
// The words that differ follow, and then the bytes after the frame's last whole word.
constexpr int64_t kWord = sizeof(uint64_t);
constexpr int64_t kWordsInMask = 64;

int64_t MasksFor(int64_t words) { return (words + kWordsInMask - 1) / kWordsInMask; }

uint64_t WordAt(std::span<const std::byte> bytes, int64_t index) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[index * kWord], kWord);
  return word;
}

}  // namespace

std::optional<int64_t> WritePatch(std::span<const std::byte> frame,
                                  std::span<const std::byte> reference,
                                  std::span<std::byte> patch) {
  const int64_t words = std::ssize(frame) / kWord;
  const std::span<const std::byte> tail = frame.subspan(words * kWord);
  int64_t changed = 0;
  for (int64_t i = 0; i < words; ++i) changed += WordAt(frame, i) != WordAt(reference, i) ? 1 : 0;
  const int64_t bytes = (MasksFor(words) + changed) * kWord + std::ssize(tail);
  if (bytes > std::ssize(patch)) return std::nullopt;

  std::byte* to = patch.data() + MasksFor(words) * kWord;
  for (int64_t first = 0; first < words; first += kWordsInMask) {
    uint64_t mask = 0;
    for (int64_t i = first; i < std::min(first + kWordsInMask, words); ++i) {
      if (WordAt(frame, i) == WordAt(reference, i)) continue;
      mask |= uint64_t{1} << (i - first);
      to = std::copy_n(&frame[i * kWord], kWord, to);
    }
    std::memcpy(&patch[first / kWordsInMask * kWord], &mask, kWord);
  }
  std::ranges::copy(tail, to);
  return bytes;
}

void ApplyPatch(std::span<const std::byte> patch, std::span<const std::byte> reference,
                std::span<std::byte> frame) {
  std::ranges::copy(reference, frame.begin());
  const int64_t words = std::ssize(frame) / kWord;
  const int64_t tail_bytes = std::ssize(frame) % kWord;
  const int64_t masks = MasksFor(words);
  if (std::ssize(patch) < masks * kWord + tail_bytes) return;

  const int64_t end = (std::ssize(patch) - tail_bytes) / kWord;
  for (int64_t i = 0, from = masks; i < masks; ++i) {
    for (uint64_t mask = WordAt(patch, i); mask != 0 && from < end; mask &= mask - 1, ++from) {
      const int64_t word = i * kWordsInMask + std::countr_zero(mask);
      if (word < words) std::memcpy(&frame[word * kWord], &patch[from * kWord], kWord);
    }
  }
  std::ranges::copy(patch.last(tail_bytes), frame.last(tail_bytes).begin());
}

}  // namespace rollpack
