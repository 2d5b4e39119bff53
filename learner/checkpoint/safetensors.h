// Named float32 arrays in the safetensors format, which holds only data and no executable code.
#ifndef ROLLPACK_LEARNER_CHECKPOINT_SAFETENSORS_H_
#define ROLLPACK_LEARNER_CHECKPOINT_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace rollpack {

struct Array {
  std::vector<int64_t> shape;
  std::vector<float> values;

  bool operator==(const Array&) const = default;
};
using Arrays = std::map<std::string, Array>;

// Copies the array `name` into `to`. Fails if the array is missing or has another shape.
absl::Status ReadArray(const Arrays& arrays, const std::string& name,
                       const std::vector<int64_t>& shape, std::span<float> to);

// XXH3-64 of the values of all arrays but the optimizer's.
uint64_t ChecksumOfWeights(const Arrays& arrays);

struct TensorFile {
  std::map<std::string, std::string> metadata;
  Arrays arrays;
};

// Adds the metadata key "checksum", which covers the arrays and the other keys.
std::string EncodeSafetensors(const TensorFile& file);
// Safe on untrusted bytes. Fails with kDataLoss if the bytes are not what EncodeSafetensors wrote.
absl::StatusOr<TensorFile> DecodeSafetensors(std::string_view bytes);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CHECKPOINT_SAFETENSORS_H_
