// Runs one of LibTorch's operators on the stand-in.
#ifndef ROLLPACK_TESTS_STAND_IN_TORCH_OPERATOR_CALL_H_
#define ROLLPACK_TESTS_STAND_IN_TORCH_OPERATOR_CALL_H_

#include <ATen/core/dispatch/Dispatcher.h>

namespace stand_in {

// Inside it, operators go straight to their kernels, whatever the thread was doing.
class PlainDispatch {
  c10::impl::ForceDispatchKeyGuard keys_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset};
  c10::AutoGradMode no_grad_{false};
};

inline bool IsWritten(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// Takes an operator's arguments, which are CUDA tensors, off the stack, and queues its CPU kernel
// on the current stream, over the same memory. The results that it leaves on the stack are
// allocated now, as on a GPU, so a graph replays on fixed addresses. Their values come when the
// work runs.
void QueueOnCpu(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace stand_in

#endif  // ROLLPACK_TESTS_STAND_IN_TORCH_OPERATOR_CALL_H_
