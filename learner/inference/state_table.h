// Keeps a memory's state for each stream on the device, from one request to the next.
#ifndef ROLLPACK_LEARNER_INFERENCE_STATE_TABLE_H_
#define ROLLPACK_LEARNER_INFERENCE_STATE_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "learner/compute/launcher.h"
#include "learner/kernels/stream_states.h"
#include "learner/training/mirrored_block.h"
#include "rollpack/learner/algorithm_spec.h"
#include "rollpack/learner/compute_stream.h"
#include "rollpack/service/policy.h"

namespace rollpack {

// A request has the fields Policy::kStream and Policy::kFirst, and a reply those of reply_fields().
// Load and Store are not captured, because the table grows when more actors join.
class StateTable {
 public:
  // `compute` must outlive the table.
  StateTable(int64_t size, ComputeStream& compute)
      : size_(size),
        compute_(compute),
        reply_fields_(*Spec::Create({{kState, {size}}, {kNextState, {size}}})) {}

  const Spec& reply_fields() const { return reply_fields_; }

  // What the module works on, between Load and Store.
  Module::Recurrence RecurrenceIn(const Block& request, const Block& reply) const {
    return {RowsOf(reply, kNextState, reply_fields_[1], 0, reply.rows()),
            RowsOf(request, Policy::kFirst, {Policy::kFirst, {}, DType::kBool}, 0, request.rows())};
  }

  absl::Status Load(const MirroredBlock& request, const Block& reply, int64_t rows) {
    const std::span<const int64_t> streams = request.host.values<int64_t>(Policy::kStream);
    RETURN_IF_ERROR(Reserve(std::ranges::max(streams.first(rows)) + 1));
    return Move(/*stores=*/false, request.device, reply, rows);
  }
  absl::Status Store(const Block& request, const Block& reply, int64_t rows) const {
    return Move(/*stores=*/true, request, reply, rows);
  }

 private:
  absl::Status Reserve(int64_t streams) {
    if (table_ && table_->rows() >= streams) return absl::OkStatus();
    const std::shared_ptr<Device>& device = compute_.device();
    ASSIGN_OR_RETURN(Block larger, Block::CreateOnDevice(*Spec::Create({reply_fields_[0]}),
                                                         2 * streams + 1, device));
    if (table_) {
      RETURN_IF_ERROR(device->Copy(larger.data(0), table_->data(0),
                                   table_->rows() * reply_fields_[0].bytes(), compute_.stream()));
      RETURN_IF_ERROR(compute_.Finish());
    }
    table_ = std::move(larger);
    return absl::OkStatus();
  }

  absl::Status Move(bool stores, const Block& request, const Block& reply, int64_t rows) const {
    const MoveStreamStates kernel = {stores,
                                     rows,
                                     size_,
                                     ArrayOf<int64_t>(request, Policy::kStream),
                                     ArrayOf<bool>(request, Policy::kFirst),
                                     FloatsOf(*table_),
                                     ArrayOf<float>(reply, kState),
                                     ArrayOf<float>(reply, kNextState)};
    return compute_.Run([kernel, launcher = Launcher(compute_.device(), compute_.stream())] {
      return launcher.Launch(kernel, kernel.rows);
    });
  }

  const int64_t size_;
  ComputeStream& compute_;
  const Spec reply_fields_;
  std::optional<Block> table_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_INFERENCE_STATE_TABLE_H_
