// The Module that PyTorch computes in Python: a user's network, or built-in layers. Its other half
// is a stage of rollpack/_network/.

#include <map>
#include <tuple>

#include <nanobind/stl/vector.h>

#include "python/bindings/buffer/arrays.h"
#include "python/bindings/learner/host.h"

namespace rollpack::python {
namespace {

class PythonModule final : public Module {
 public:
  // Needs the GIL.
  PythonModule(nb::handle host, const ModuleOptions& options)
      : Module(options),
        from_dlpack_(nb::module_::import_("torch.utils.dlpack").attr("from_dlpack")) {
    nb::list parameters;
    for (const Parameter& one : options.model.parameters()) {
      parameters.append(nb::make_tuple(one.name.substr(options.model.name.size() + 1), one.offset,
                                       one.shape, one.trained));
    }
    const auto flat = [&](const std::optional<Block>& block) {
      return block && block->rows() > 0 ? TensorOf(*block) : nb::none();
    };
    const size_t head = options.model.head_layer();
    const nb::tuple bounds =
        nb::make_tuple(options.part == Model::Part::kHead ? head : 0, head,
                       options.part == Model::Part::kEncoder ? head : options.model.layers.size());
    stage_ = host.attr("create_stage")(
        options.model.Json(), bounds, parameters, flat(options.weights), flat(options.gradient),
        options.weights.device()->name(), reinterpret_cast<uintptr_t>(options.stream));
  }

  ~PythonModule() override {
    const nb::gil_scoped_acquire gil;
    stage_.reset();
    from_dlpack_.reset();
    tensors_.clear();
  }
  PythonModule(const PythonModule&) = delete;
  PythonModule& operator=(const PythonModule&) = delete;

  absl::Status Forward(const ForwardArguments& arguments) override {
    const bool keeps = arguments.keep != Keep::kNothing;
    const int64_t all = arguments.input.rows();
    // On a GPU the count of needed rows cannot be read here, so every row is computed.
    const int64_t rows =
        keeps || !arguments.input.device()->is_host() ? all : arguments.needed.Of(all);
    if (rows == 0) return absl::OkStatus();
    return InHost([&] {
      stage_.attr("forward")(TensorOf(arguments.input, *arguments.input.spec().Find(input().name)),
                             TensorOf(arguments.output), rows, keeps,
                             arguments.keep == Keep::kForInputAndWeights);
      return absl::OkStatus();
    });
  }

  absl::Status Backward(const BackwardArguments& arguments) override {
    return InHost([&] {
      stage_.attr("backward")(
          TensorOf(arguments.output_gradient), arguments.weight_gradient != WeightGradient::kLeave,
          arguments.weight_gradient == WeightGradient::kAdd,
          arguments.input_gradient ? TensorOf(*arguments.input_gradient) : nb::none());
      return absl::OkStatus();
    });
  }

 private:
  // The learner passes the same few blocks again and again, so each is imported once.
  nb::object TensorOf(const Block& block, size_t field = 0) {
    nb::object& tensor = tensors_[{block.data(field), block.rows(), block.spec()[field].bytes()}];
    if (!tensor.is_valid()) {
      const nb::object owner = nb::cast(block, nb::rv_policy::copy);
      tensor = from_dlpack_(FieldView(block, field, /*torch=*/true, owner));
    }
    return tensor;
  }

  nb::object from_dlpack_;
  nb::object stage_;
  std::map<std::tuple<const std::byte*, int64_t, int64_t>, nb::object> tensors_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> CreatePythonModule(nb::handle host,
                                                           const ModuleOptions& options) {
  return InHost([&]() -> absl::StatusOr<std::unique_ptr<Module>> {
    return std::make_unique<PythonModule>(host, options);
  });
}

}  // namespace rollpack::python
