#include "learner/network/chain/chain.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "learner/compute/launcher.h"
#include "learner/network/chain/memory_module.h"
#include "learner/training/mirrored_block.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

bool EndsStage(const Layer& layer) { return layer.is_memory() || layer.type == Layer::Type::kUser; }

class Chain final : public Module {
 public:
  Chain(const ModuleOptions& options, std::vector<std::unique_ptr<Module>> stages)
      : Module(options),
        stages_(std::move(stages)),
        launcher_(options.weights.device(), options.stream) {}

  int64_t state_size() const override {
    int64_t size = 0;
    for (const auto& stage : stages_) size += stage->state_size();
    return size;
  }
  bool is_fused() const override { return std::ranges::all_of(stages_, &Module::is_fused); }

  absl::Status Forward(const ForwardArguments& arguments) override {
    const bool keeps = arguments.keep != Keep::kNothing;
    ASSIGN_OR_RETURN(const std::vector<Link>* const links, LinksFor(arguments.input.rows(), keeps));
    if (keeps) kept_ = links;
    for (size_t i = 0; i < stages_.size(); ++i) {
      ForwardArguments own = arguments;
      if (i > 0) own.input = (*links)[i - 1].input;
      if (i > 0 && keeps) own.keep = Keep::kForInputAndWeights;
      if (i < links->size()) own.output = (*links)[i].output;
      if (stages_[i]->state_size() == 0) own.recurrence.reset();
      RETURN_IF_ERROR(stages_[i]->Forward(own));
    }
    return absl::OkStatus();
  }

  absl::Status Backward(const BackwardArguments& arguments) override {
    if (kept_ == nullptr) return Invalid("Backward needs a Forward that kept its activations");
    const std::vector<Link>& links = *std::exchange(kept_, nullptr);
    for (size_t i = stages_.size(); i-- > 0;) {
      BackwardArguments own = arguments;
      if (i < links.size()) own.output_gradient = *links[i].gradient;
      if (i > 0) own.input_gradient = links[i - 1].gradient;
      RETURN_IF_ERROR(stages_[i]->Backward(own));
    }
    return absl::OkStatus();
  }

 private:
  // What lies between two stages. `output` and `input` are the same memory, under each one's name.
  struct Link {
    Block output;
    Block input;
    std::optional<Block> gradient = std::nullopt;
  };

  // A stage may read its input again in Backward, so calls that keep nothing have their own links.
  absl::StatusOr<const std::vector<Link>*> LinksFor(int64_t rows, bool keeps) {
    std::vector<Link>& links = links_[{rows, keeps}];
    for (size_t i = links.size(); i + 1 < stages_.size(); ++i) {
      const Field& field = stages_[i]->output();
      ASSIGN_OR_RETURN(const Block values, launcher_.Zeros({field}, rows));
      Link link = {values, RowsOf(values, field.name, stages_[i + 1]->input(), 0, rows)};
      if (keeps) {
        ASSIGN_OR_RETURN(link.gradient, launcher_.Allocate({field}, rows));
      }
      links.push_back(std::move(link));
    }
    return &links;
  }

  const std::vector<std::unique_ptr<Module>> stages_;
  const Launcher launcher_;
  std::map<std::pair<int64_t, bool>, std::vector<Link>> links_;
  const std::vector<Link>* kept_ = nullptr;
};

absl::StatusOr<std::unique_ptr<Module>> CreateStage(const ModuleOptions& options, size_t begin,
                                                    size_t end, Backend& backend) {
  Model model = options.model.Slice(begin, end);
  model.bfloat16 = model.bfloat16 && begin == 0;
  const auto own_range = [&](const Block& all) {
    return ValuesOf(all, all.spec()[0].name.c_str(), options.model.OffsetOf(begin), model.size());
  };
  ModuleOptions own = {
      .model = model, .weights = own_range(options.weights), .stream = options.stream};
  if (options.gradient) own.gradient = own_range(*options.gradient);
  return model.layers[0].is_memory() ? CreateMemoryModule(own, backend) : backend.CreateModule(own);
}

}  // namespace

bool NeedsChain(const ModuleOptions& options) {
  return options.part != Model::Part::kHead && std::ranges::any_of(options.model.layers, EndsStage);
}

absl::StatusOr<std::unique_ptr<Module>> CreateChain(const ModuleOptions& options,
                                                    Backend& backend) {
  const std::vector<Layer>& layers = options.model.layers;
  if (layers.back().type == Layer::Type::kUser)
    return Invalid("this program cannot run a user's network");
  const size_t last =
      options.part == Model::Part::kWhole ? layers.size() : options.model.head_layer();
  std::vector<std::unique_ptr<Module>> stages;
  for (size_t begin = 0, end = 1; end <= last; ++end) {
    if (end < last && !EndsStage(layers[end - 1]) && !layers[end].is_memory()) continue;
    ASSIGN_OR_RETURN(stages.emplace_back(),
                     CreateStage(options, std::exchange(begin, end), end, backend));
  }
  return std::make_unique<Chain>(options, std::move(stages));
}

}  // namespace rollpack
