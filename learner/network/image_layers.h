// The built-in layers that read images.
#ifndef ROLLPACK_LEARNER_NETWORK_IMAGE_LAYERS_H_
#define ROLLPACK_LEARNER_NETWORK_IMAGE_LAYERS_H_

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/learner/model.h"

namespace rollpack {

// Whether `input` is an image, or is a flattened observation with an image among its parts.
bool HasImage(const Field& input, const Config::Model& config);

struct ImageEncoder {
  std::vector<Layer> layers;
  int64_t features = 0;
};

// The layers of "nature" or "impala". In a flattened observation each image gets layers of its own,
// and their features are joined with the other parts. Fails unless HasImage.
absl::StatusOr<ImageEncoder> ImageEncoderFor(const Field& input, const Config::Model& config);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_IMAGE_LAYERS_H_
