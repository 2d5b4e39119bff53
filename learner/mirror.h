// A block on the host and its twin on the device.
#ifndef ROLLPACK_LEARNER_MIRROR_H_
#define ROLLPACK_LEARNER_MIRROR_H_

#include <memory>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/block.h"
#include "schema/status.h"

namespace rollpack {

// On the CPU the two are the same memory, and a copy costs nothing.
struct Mirror {
  Block host;
  Block device;

  static absl::StatusOr<Mirror> Create(std::vector<Field> fields, int64_t rows,
                                       std::shared_ptr<Device> on) {
    ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(fields)));
    ASSIGN_OR_RETURN(Block host, Block::Create(std::move(spec), rows, std::move(on)));
    ASSIGN_OR_RETURN(Block device, host.DeviceTwin());
    return Mirror{std::move(host), std::move(device)};
  }

  absl::Status Upload(Stream stream) const { return host.CopyTo(device, stream); }
  absl::Status Download(Stream stream) const { return device.CopyTo(host, stream); }
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_MIRROR_H_
