#include "learner/checkpoint/safetensors.h"

#include <algorithm>
#include <cstring>

#include <nlohmann/json.hpp>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "learner/checkpoint/parse_json.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

using nlohmann::json;

constexpr const char* kMetadata = "__metadata__";
constexpr const char* kChecksum = "checksum";

// Each piece is hashed with the hash so far as its seed.
std::string Checksum(const TensorFile& file) {
  XXH64_hash_t hash = 0;
  const auto add = [&](const auto& piece) {
    hash = XXH3_64bits_withSeed(piece.data(), piece.size() * sizeof(piece[0]), hash);
  };
  for (const auto& [key, value] : file.metadata) {
    add(key);
    add(value);
  }
  for (const auto& [name, array] : file.arrays) {
    add(name);
    add(array.shape);
    add(array.values);
  }
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

absl::StatusOr<TensorFile> Decode(const json& header, std::string_view data) {
  TensorFile file;
  size_t total = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadata) continue;
    const size_t begin = entry.at("data_offsets").at(0);
    const size_t end = entry.at("data_offsets").at(1);
    total += end - begin;
    if (entry.at("dtype") != "F32" || begin >= end || end > data.size() || total > data.size() ||
        (end - begin) % sizeof(float) != 0) {
      return absl::DataLossError("the array " + Quote(name) + " is cut short or is not float32");
    }
    Array& array = file.arrays[name];
    entry.at("shape").get_to(array.shape);
    array.values.resize((end - begin) / sizeof(float));
    std::memcpy(array.values.data(), &data[begin], end - begin);
  }
  header.at(kMetadata).get_to(file.metadata);
  const auto checksum = file.metadata.extract(kChecksum);
  if (checksum.empty() || checksum.mapped() != Checksum(file)) {
    return absl::DataLossError("its checksum does not match");
  }
  return file;
}

}  // namespace

absl::Status ReadArray(const Arrays& arrays, const std::string& name,
                       const std::vector<int64_t>& shape, std::span<float> to) {
  const auto saved = arrays.find(name);
  if (saved == arrays.end() || saved->second.shape != shape ||
      saved->second.values.size() != to.size()) {
    return Invalid("the checkpoint's ", name, " is missing or does not fit the model");
  }
  std::ranges::copy(saved->second.values, to.begin());
  return absl::OkStatus();
}

std::string EncodeSafetensors(const TensorFile& file) {
  json header = {{kMetadata, file.metadata}};
  header[kMetadata][kChecksum] = Checksum(file);
  size_t offset = 0;
  for (const auto& [name, array] : file.arrays) {
    const size_t end = offset + array.values.size() * sizeof(float);
    header[name] = {{"dtype", "F32"}, {"shape", array.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t size = text.size();
  std::string bytes(reinterpret_cast<const char*>(&size), sizeof(size));
  bytes.reserve(sizeof(size) + size + offset);
  bytes += text;
  for (const auto& [name, array] : file.arrays) {
    bytes.append(reinterpret_cast<const char*>(array.values.data()),
                 array.values.size() * sizeof(float));
  }
  return bytes;
}

absl::StatusOr<TensorFile> DecodeSafetensors(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() >= sizeof(size)) std::memcpy(&size, bytes.data(), sizeof(size));
  if (bytes.size() < sizeof(size) || size > bytes.size() - sizeof(size)) {
    return absl::DataLossError("it is cut short, or is not a safetensors file");
  }
  try {
    return Decode(ParseSavedJson(bytes.substr(sizeof(size), size)),
                  bytes.substr(sizeof(size) + size));
  } catch (const json::exception&) {
    return absl::DataLossError("its header cannot be read");
  }
}

uint64_t ChecksumOfWeights(const Arrays& arrays) {
  uint64_t checksum = 0;
  for (const auto& [name, array] : arrays) {
    if (!name.starts_with("adam."))
      checksum =
          XXH3_64bits_withSeed(array.values.data(), array.values.size() * sizeof(float), checksum);
  }
  return checksum;
}

}  // namespace rollpack
