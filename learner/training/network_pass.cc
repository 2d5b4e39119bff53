#include "learner/training/network_pass.h"

#include <utility>

#include "learner/kernels/arrays.h"
#include "learner/training/mirrored_block.h"
#include "rollpack/schema/status.h"

namespace rollpack {

NetworkPass::NetworkPass(Module& module, Launcher launcher, Block input, Block output,
                         Block output_gradient)
    : module_(&module),
      launcher_(std::move(launcher)),
      input_(std::move(input)),
      output_(std::move(output)),
      output_gradient_(std::move(output_gradient)) {}

absl::StatusOr<NetworkPass> NetworkPass::Create(Module& module, const Block& block,
                                                const std::string& field, int64_t pieces,
                                                Module::Keep keep, const Launcher& launcher) {
  const Field& in = module.input();
  const Field& out = module.output();
  const int64_t length = block.spec()[*block.spec().Find(field)].elements() / in.elements();
  const int64_t rows = block.rows() * length;
  ASSIGN_OR_RETURN(const Block output, launcher.Allocate({out}, rows));
  ASSIGN_OR_RETURN(const Block gradient, launcher.Zeros({out}, rows));
  std::optional<Block> input_gradient;
  if (keep == Module::Keep::kForInputAndWeights) {
    ASSIGN_OR_RETURN(input_gradient, launcher.Allocate({in}, rows));
  }
  std::optional<Module::Recurrence> recurrence;
  if (const int64_t size = module.state_size(); size > 0) {
    ASSIGN_OR_RETURN(const Block state, launcher.Zeros({{"state", {size}}}, block.rows()));
    ASSIGN_OR_RETURN(const Block is_first, launcher.Zeros({{"is_first", {}, DType::kBool}}, rows));
    recurrence = {state, is_first};
  }
  NetworkPass pass(module, launcher, RowsOf(block, field, in, 0, rows), output, gradient);
  for (int64_t i = 0; i < pieces; ++i) {
    const Team::Range part = Team::Part(block.rows(), i, pieces);
    const Team::Range own = {part.begin * length, part.end * length};
    const auto view = [&](const Block& all) {
      return RowsOf(all, all.spec()[0].name, all.spec()[0], own.begin, own.end - own.begin);
    };
    using enum Module::WeightGradient;
    pass.pieces_.push_back(
        {own, {view(pass.input_), view(output), keep}, {view(gradient), i == 0 ? kWrite : kAdd}});
    if (input_gradient) pass.pieces_.back().backward.input_gradient = view(*input_gradient);
    if (!recurrence) continue;
    const Block& state = recurrence->state;
    pass.pieces_.back().forward.recurrence = {
        RowsOf(state, "state", state.spec()[0], part.begin, part.end - part.begin),
        view(recurrence->is_first)};
  }
  return pass;
}

absl::Status NetworkPass::Forward(int64_t piece, const int32_t* needed_rows) const {
  const Piece& own = pieces_[piece];
  if (needed_rows == nullptr) return module_->Forward(own.forward);
  Module::ForwardArguments arguments = own.forward;
  arguments.needed = {needed_rows, own.rows.begin};
  return module_->Forward(arguments);
}

bool NetworkPass::IsWorthAThread() const {
  constexpr int64_t kMinProducts = 500'000;
  const int64_t rows = pieces_.back().forward.input.rows();
  return module_->LeavesCoresFree(rows) && rows * module_->weight_block().rows() >= kMinProducts;
}

absl::Status NetworkPass::Backward(int64_t piece) const {
  return module_->Backward(pieces_[piece].backward);
}

absl::Status NetworkPass::BackwardToInput(int64_t piece) const {
  Module::BackwardArguments arguments = pieces_[piece].backward;
  arguments.weight_gradient = Module::WeightGradient::kLeave;
  return module_->Backward(arguments);
}

absl::Status NetworkPass::BackwardFrom(int64_t piece,
                                       std::initializer_list<const NetworkPass*> heads) const {
  const Block& sum = pieces_[piece].backward.output_gradient;
  const int64_t values = sum.rows() * module_->output().elements();
  for (const NetworkPass* head : heads) {
    RETURN_IF_ERROR(
        launcher_.Launch(SumArrays{.to = FloatsOf(sum),
                                   .from = FloatsOf(*head->pieces_[piece].backward.input_gradient),
                                   .count = values,
                                   .starts_from_zero = head == *heads.begin()},
                         Launcher::TeamsFor(values)));
  }
  return Backward(piece);
}

}  // namespace rollpack
