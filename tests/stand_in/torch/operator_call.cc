#include "tests/stand_in/torch/operator_call.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/full.h>
#include <c10/cuda/CUDAGuard.h>

#include "tests/stand_in/runtime/memory.h"
#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/runtime/streams.h"

namespace stand_in {
namespace {

using at::Tensor;
using c10::IValue;
using c10::OperatorHandle;
using torch::jit::Stack;

// An argument or a result, with `change` applied to each of its defined tensors.
IValue MapTensors(const IValue& value, const std::function<Tensor(const Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const IValue& item : value.toListRef()) list.push_back(MapTensors(item, change));
  return list;
}

std::vector<Tensor> TensorsOf(c10::ArrayRef<IValue> values) {
  std::vector<Tensor> tensors;
  for (const IValue& value : values) {
    MapTensors(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  }
  return tensors;
}

// The elements from a tensor's first to its last.
int64_t SpanOf(const Tensor& tensor) {
  return static_cast<int64_t>(
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1));
}

// The device memory that one call of an operator uses.
class DeviceMemory {
 public:
  // A CPU tensor over a CUDA tensor's bytes. A CPU scalar is passed by value, as to a kernel.
  Tensor OnHost(const Tensor& tensor, Access access) {
    if (!tensor.is_cuda()) {
      Tensor copy = tensor.clone();
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
        copy.unsafeGetTensorImpl()->set_wrapped_number(true);
      }
      return copy;
    }
    const at::TensorOptions type(tensor.scalar_type());
    if (tensor.numel() == 0) return at::empty_strided(tensor.sizes(), tensor.strides(), type);
    void* const contents = Add(tensor.const_data_ptr(), SpanOf(tensor) * tensor.itemsize(), access);
    Tensor view = at::from_blob(contents, tensor.sizes(), tensor.strides(), type);
    view._set_neg(tensor.is_neg());
    view._set_conj(tensor.is_conj());
    return view;
  }

  void* Add(const void* start, size_t bytes, Access access) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    ranges_.push_back({address, bytes, access});
    const std::lock_guard lock(Mutex());
    return FindForWork(address, bytes).At(address);
  }

  void UseAll(const char* user) const {
    for (const auto& [address, bytes, access] : ranges_) Use(address, bytes, access, user);
  }

 private:
  struct Range {
    uintptr_t address;
    size_t bytes;
    Access access;
  };
  std::vector<Range> ranges_;
};

// One call of an operator, from its arguments to the work that is queued for it.
class OperatorCall {
 public:
  OperatorCall(const OperatorHandle& op, Stack arguments)
      : op_(op), schema_(op.schema()), arguments_(std::move(arguments)), gpu_(GpuOf(arguments_)) {}

  // Returns the operator's results, whose values come when the stream gets there.
  Stack Queue() {
    const c10::cuda::CUDAGuard current(gpu_);
    CheckDevices();
    const Rehearsal rehearsal = NeedsValuesOnHost() ? RehearseOnRealValues() : RehearseOnce();
    const std::vector<Tensor> written = Written(arguments_);
    for (size_t i = 0; i < written.size(); ++i) {
      const at::IntArrayRef sizes = rehearsal.written[i].sizes;
      if (written[i].sizes() != sizes) written[i].resize_(sizes);
    }
    Stack results = AllocateResults(rehearsal);
    SubmitKernel(results);
    return results;
  }

 private:
  struct Shape {
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    at::ScalarType type;
  };
  // What the CPU kernel made of arguments like these. It tells the shapes of the results before
  // their values can be known.
  struct Rehearsal {
    Stack results;                     // With empty tensors in place of the real ones,
    std::vector<Shape> result_shapes;  // which had these shapes.
    std::vector<Shape> written;
  };

  static c10::Device GpuOf(const Stack& arguments) {
    for (const Tensor& tensor : TensorsOf(arguments)) {
      if (tensor.is_cuda()) return tensor.device();
    }
    return {at::kCUDA, c10::cuda::current_device()};
  }

  static std::vector<Shape> ShapesOf(const std::vector<Tensor>& tensors) {
    std::vector<Shape> shapes;
    shapes.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      shapes.push_back({tensor.sizes().vec(), tensor.strides().vec(), tensor.scalar_type()});
    }
    return shapes;
  }

  std::vector<Tensor> Written(const Stack& arguments) const {
    Stack written;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (IsWritten(schema_.arguments()[i])) written.push_back(arguments[i]);
    }
    return TensorsOf(written);
  }

  // As in LibTorch, only scalars and lists of indices may be on the CPU.
  void CheckDevices() {
    for (IValue& argument : arguments_) {
      if (!argument.isOptionalTensorList()) continue;
      argument = MapTensors(argument, [&](const Tensor& index) { return index.to(gpu_); });
    }
    for (const Tensor& tensor : TensorsOf(arguments_)) {
      TORCH_CHECK(tensor.device() == gpu_ || (tensor.is_cpu() && tensor.dim() == 0),
                  "Expected all tensors to be on the same device, but ", schema_.name(), " got ",
                  gpu_, " and ", tensor.device());
    }
  }

  // Whether the real operator would wait for its stream, to learn a result or a result's size.
  bool NeedsValuesOnHost() const {
    const auto indices = std::ranges::find_if(arguments_, &IValue::isOptionalTensorList);
    if (indices == arguments_.end()) {
      return op_.hasTag(at::Tag::dynamic_output_shape) ||
             op_.hasTag(at::Tag::data_dependent_output);
    }
    return std::ranges::count(TensorsOf(*indices), at::kBool, &Tensor::scalar_type) > 0;
  }

  // The arguments for the CPU kernel. Its generator is one of its own, which SubmitKernel seeds.
  Stack ForCpu(const std::function<Tensor(const Tensor&, Access)>& on_host) const {
    Stack stack;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const c10::Argument& declared = schema_.arguments()[i];
      const Access access = IsWritten(declared) ? Access::kWrite : Access::kRead;
      if (declared.name() == "generator") {
        stack.emplace_back(at::detail::createCPUGenerator());
      } else if (arguments_[i].isDevice()) {
        stack.emplace_back(c10::Device(at::kCPU));
      } else {
        stack.push_back(MapTensors(arguments_[i],
                                   [&](const Tensor& tensor) { return on_host(tensor, access); }));
      }
    }
    return stack;
  }

  Rehearsal Rehearse(const std::function<Tensor(const Tensor&)>& stand_for) const {
    DeviceMemory unused;
    Stack stack = ForCpu([&](const Tensor& tensor, Access access) {
      return tensor.is_cuda() ? stand_for(tensor) : unused.OnHost(tensor, access);
    });
    const std::vector<Tensor> written = Written(stack);
    op_.callBoxed(stack);
    Rehearsal rehearsal = {{}, ShapesOf(TensorsOf(stack)), ShapesOf(written)};
    for (const IValue& result : stack) {
      rehearsal.results.push_back(
          MapTensors(result, [](const Tensor& tensor) { return tensor.new_empty({0}); }));
    }
    return rehearsal;
  }

  Rehearsal RehearseOnRealValues() const {
    c10::cuda::getCurrentCUDAStream().synchronize();
    return Rehearse(
        [](const Tensor& tensor) { return DeviceMemory().OnHost(tensor, Access::kRead).clone(); });
  }

  // Zeros are valid indices. Ones are for operators that divide, or that want probabilities.
  Rehearsal RehearseOnConstants() const {
    const auto filled_with = [](int value) {
      return [value](const Tensor& tensor) {
        return at::full({SpanOf(tensor)}, value, at::TensorOptions(tensor.scalar_type()))
            .as_strided(tensor.sizes(), tensor.strides());
      };
    };
    try {
      return Rehearse(filled_with(0));
    } catch (const c10::Error&) {
      return Rehearse(filled_with(1));
    }
  }

  // All that the shapes of the results can depend on. A scalar's value matters only to factories.
  std::string Signature() const {
    std::string key = schema_.name() + schema_.overload_name();
    const auto add = [&](const auto& value) {
      key.append(reinterpret_cast<const char*>(&value), sizeof(value));
    };
    const bool is_factory = schema_.arguments().front().type()->kind() == c10::NumberType::Kind;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const IValue& argument = arguments_[i];
      const bool is_scalar = schema_.arguments()[i].type()->kind() == c10::NumberType::Kind;
      const std::vector<Tensor> tensors = TensorsOf(argument);
      for (const Tensor& tensor : tensors) {
        add(tensor.dim());
        add(tensor.scalar_type());
        add(tensor.unsafeGetTensorImpl()->is_wrapped_number());
        std::ranges::for_each(tensor.sizes(), add);
        std::ranges::for_each(tensor.strides(), add);
      }
      if (!tensors.empty() && !argument.isOptionalTensorList()) {
        add(tensors.size());
      } else if (argument.isOptionalTensorList()) {
        for (const IValue& index : argument.toListRef()) add(TensorsOf(index).size());
      } else if (argument.isGenerator() || (is_scalar && !is_factory)) {
        key += argument.tagKind();
      } else {
        key += c10::str(argument, ";");
      }
    }
    return key;
  }

  Rehearsal RehearseOnce() const {
    static auto& known = Immortal<std::map<std::string, Rehearsal>>();
    static auto& mutex = Immortal<std::mutex>();
    const std::string signature = Signature();
    const std::lock_guard lock(mutex);
    const auto found = known.find(signature);
    return found != known.end() ? found->second : known[signature] = RehearseOnConstants();
  }

  Stack AllocateResults(const Rehearsal& rehearsal) const {
    Stack results;
    auto shape = rehearsal.result_shapes.begin();
    for (size_t i = 0; i < rehearsal.results.size(); ++i) {
      const c10::Argument& declared = schema_.returns()[i];
      if (IsWritten(declared)) {
        const auto same = std::ranges::find_if(schema_.arguments(), [&](const auto& argument) {
          return IsWritten(argument) && *argument.alias_info() == *declared.alias_info();
        });
        results.push_back(arguments_[same - schema_.arguments().begin()]);
        ++shape;
        continue;
      }
      results.push_back(MapTensors(rehearsal.results[i], [&](const Tensor& /*empty*/) {
        const auto& [sizes, strides, type] = *shape++;
        return at::empty_strided(sizes, strides, at::TensorOptions(type).device(gpu_));
      }));
    }
    return results;
  }

  // Gives the seed for the CPU kernel's generator, from the CUDA generator's seed and offset. In a
  // graph those two lie on the device, where each replay finds new ones.
  std::function<uint64_t()> SeedFrom(const IValue& given, DeviceMemory& memory) const {
    const at::Generator generator = given.isGenerator()
                                        ? given.toGenerator()
                                        : at::cuda::detail::getDefaultCUDAGenerator(gpu_.index());
    const at::PhiloxCudaState state = generator.get<at::CUDAGeneratorImpl>()->philox_cuda_state(4);
    const auto mix = [](uint64_t seed, uint64_t offset) {
      return ((seed + 1) * 0x9e3779b97f4a7c15 + offset) * 0xbf58476d1ce4e5b9 >> 32;
    };
    if (!state.captured_) return [=] { return mix(state.seed_.val, state.offset_.val); };
    const auto* seed = static_cast<uint64_t*>(memory.Add(state.seed_.ptr, 8, Access::kRead));
    const auto* offset = static_cast<uint64_t*>(memory.Add(state.offset_.ptr, 8, Access::kRead));
    return [=] { return mix(*seed, *offset + state.offset_intragraph_); };
  }

  void SubmitKernel(const Stack& results) const {
    DeviceMemory memory;
    Stack inputs =
        ForCpu([&](const Tensor& tensor, Access access) { return memory.OnHost(tensor, access); });
    Stack outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto on_host = [&](const Tensor& own) { return memory.OnHost(own, Access::kWrite); };
      outputs.push_back(IsWritten(schema_.returns()[i]) ? IValue()
                                                        : MapTensors(results[i], on_host));
    }
    const std::optional<int> generator = schema_.argumentIndexWithName("generator");
    const auto seed = generator ? SeedFrom(arguments_[*generator], memory) : nullptr;
    const auto work = std::make_shared<Work>([=, op = op_] {
      const PlainDispatch plain;
      memory.UseAll(op.schema().name().c_str());
      const Unlocked unlocked;  // Otherwise training would keep inference from being answered.
      Stack stack = inputs;
      if (generator) stack[*generator] = at::detail::createCPUGenerator(seed());
      op.callBoxed(stack);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::vector<Tensor> to = TensorsOf(outputs[i]);
        const std::vector<Tensor> from = TensorsOf(stack[i]);
        for (size_t k = 0; k < to.size(); ++k) to[k].copy_(from[k]);
      }
    });
    const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    C10_CUDA_CHECK(Call("an operator", [&] {
      Submit(
          StreamOnThisGpu(stream, "an operator"), [work] { return [work] { (*work)(); }; },
          /*is_launch=*/true);
      return cudaSuccess;
    }));
  }

  const OperatorHandle& op_;
  const c10::FunctionSchema& schema_;
  Stack arguments_;
  c10::Device gpu_;
};

}  // namespace

void QueueOnCpu(const OperatorHandle& op, Stack* stack) {
  const PlainDispatch plain;
  Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  for (IValue& result : OperatorCall(op, std::move(arguments)).Queue()) {
    stack->push_back(std::move(result));
  }
}

}  // namespace stand_in
