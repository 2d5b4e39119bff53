// Gives a forked child a whole copy of each CPU buffer, whatever other threads were doing with it.
// Each copy draws differently from its parent and from the other copies.
// owner_process.h says what becomes of everything else.

#include <pthread.h>

#include <memory>
#include <mutex>
#include <set>

#include "replay/buffer/buffer_state.h"

namespace rollpack {
namespace {

// The states of all CPU buffers. It is never destroyed, because a buffer may outlive main.
template <typename State>
struct CpuBuffers {
  static CpuBuffers& Get() {
    static auto& buffers = *new CpuBuffers;
    return buffers;
  }

  std::mutex mutex;  // Guards `states`, and is held during a fork.
  std::set<State*> states;
};

}  // namespace

void ReplayBuffer::State::CopyIntoForks() {
  auto& buffers = CpuBuffers<State>::Get();
  [[maybe_unused]] static const int registered = pthread_atfork(
      BeforeFork, [] { AfterFork(/*in_child=*/false); }, [] { AfterFork(/*in_child=*/true); });
  const std::lock_guard lock(buffers.mutex);
  buffers.states.insert(this);
}

ReplayBuffer::State::~State() {
  auto& buffers = CpuBuffers<State>::Get();
  const std::lock_guard lock(buffers.mutex);
  buffers.states.erase(this);
}

void ReplayBuffer::State::BeforeFork() {
  auto& buffers = CpuBuffers<State>::Get();
  buffers.mutex.lock();
  for (State* state : buffers.states) {
    state->mutex.lock();
    ++state->forks;
    if (state->owned_contents == nullptr) continue;
    state->owned_contents->table->store().guard().AwaitAllHostReads();
    state->owned_contents->samples.slots->mutex().lock();
    state->owned_contents->rows.slots->mutex().lock();
  }
}

void ReplayBuffer::State::AfterFork(bool in_child) {
  auto& buffers = CpuBuffers<State>::Get();
  for (State* state : buffers.states) {
    const BufferContents* const contents = state->owned_contents.get();
    if (contents != nullptr) {
      contents->samples.slots->mutex().unlock();
      contents->rows.slots->mutex().unlock();
    }
    // The child has none of the threads that were waiting, saving or delivering.
    if (in_child) {
      std::construct_at(&state->can_add);
      std::construct_at(&state->can_sample);
      state->waiting_sample_sizes.clear();
      state->EndSave();
      if (contents != nullptr) contents->table->CancelDeliveries();
      state->prefetched.clear();
      state->Diverge(state->forks);
    }
    state->mutex.unlock();
  }
  buffers.mutex.unlock();
}

}  // namespace rollpack
