#include "learner/training/packed_episodes.h"

#include <utility>
#include <vector>

#include "learner/kernels/arrays.h"
#include "rollpack/schema/status.h"

namespace rollpack {

PackedEpisodes::PackedEpisodes(Launcher launcher, Block batch, Block used, Block inputs,
                               Block places, Block end_rows)
    : launcher_(std::move(launcher)),
      batch_(std::move(batch)),
      used_(std::move(used)),
      inputs_(std::move(inputs)),
      places_(std::move(places)),
      end_rows_(std::move(end_rows)) {}

absl::StatusOr<PackedEpisodes> PackedEpisodes::Create(const Block& batch, const Block& used,
                                                      const std::set<std::string>& inputs,
                                                      int64_t pieces, const Launcher& launcher) {
  std::vector<Field> fields = batch.spec().fields();
  std::erase_if(fields, [&](const Field& field) { return !inputs.contains(field.name); });
  ASSIGN_OR_RETURN(Block packed, launcher.Zeros(std::move(fields), batch.rows()));
  ASSIGN_OR_RETURN(Block places,
                   launcher.Zeros({{"episodes", {sizeof(PackedEpisode)}, DType::kUint8},
                                   {"sources", {used.rows() / batch.rows()}, DType::kInt32}},
                                  batch.rows()));
  ASSIGN_OR_RETURN(Block end_rows, launcher.Zeros({{"end_row", {}, DType::kInt32}}, pieces));
  return PackedEpisodes(launcher, batch, used, std::move(packed), std::move(places),
                        std::move(end_rows));
}

absl::StatusOr<const NetworkPass*> PackedEpisodes::AddPass(Module& module, Module::Keep keep) {
  ASSIGN_OR_RETURN(NetworkPass pass, NetworkPass::Create(module, inputs_, module.input().name,
                                                         end_rows_.rows(), keep, launcher_));
  return &passes_.emplace_back(std::move(pass));
}

absl::Status PackedEpisodes::Pack() const {
  auto* const sources = ArrayOf<int32_t>(places_, "sources");
  for (int64_t piece = 0; piece < end_rows_.rows(); ++piece) {
    const Team::Range own = EpisodesIn(piece);
    const int64_t first = own.begin * length();
    const int64_t rows = own.end * length() - first;
    // A module that skips no rows needs a gradient of 0 beyond the packed ones.
    for (const NetworkPass& pass : passes_) {
      const int64_t width = pass.output_block().spec()[0].elements();
      RETURN_IF_ERROR(
          launcher_.Launch(ClearPackedRows{pass.output_gradient(), width, first, end_row(piece)},
                           Launcher::TeamsFor(rows)));
    }
    RETURN_IF_ERROR(launcher_.Launch(
        PackEpisodes{own, length(), FloatsOf(used_), episodes(), sources, end_row(piece)}));
    for (size_t i = 0; i < inputs_.spec().size(); ++i) {
      const Field& field = inputs_.spec()[i];
      const int64_t bytes = field.bytes() / length();
      const RowCopy copy = {ArrayOf<std::byte>(batch_, field.name), inputs_.data(i) + first * bytes,
                            bytes};
      RETURN_IF_ERROR(
          launcher_.Launch(GatherRows{copy, sources + first, rows, {end_row(piece), first}},
                           Launcher::TeamsFor(rows)));
    }
  }
  return absl::OkStatus();
}

}  // namespace rollpack
