// The lane of a GPU. A build without CUDA links no_cuda_lane.cc in place of cuda_lane.cc.
#ifndef ROLLPACK_LEARNER_CUDA_LANE_H_
#define ROLLPACK_LEARNER_CUDA_LANE_H_

#include "learner/lane.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<Lane>> OpenCudaLane(Lane::Parts parts);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_CUDA_LANE_H_
