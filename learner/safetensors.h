// Named float32 arrays in the safetensors format, which holds data and nothing that runs.
#ifndef ROLLPACK_LEARNER_SAFETENSORS_H_
#define ROLLPACK_LEARNER_SAFETENSORS_H_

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

// Fails unless there is such an array, of that shape.
absl::Status ReadArray(const Arrays& arrays, const std::string& name,
                       const std::vector<int64_t>& shape, std::span<float> to);

struct TensorFile {
  std::map<std::string, std::string> metadata;
  Arrays arrays;
};

// Adds the metadata key "checksum", which covers the arrays and the other keys.
std::string EncodeSafetensors(const TensorFile& file);
// Accepts any bytes. kDataLoss if they are not what EncodeSafetensors wrote.
absl::StatusOr<TensorFile> DecodeSafetensors(std::string_view bytes);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_SAFETENSORS_H_
