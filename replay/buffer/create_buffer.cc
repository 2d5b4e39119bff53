// The methods of ReplayBuffer that create a buffer, and that read or complete its options.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "replay/buffer/buffer_state.h"
#include "replay/buffer/check_options.h"
#include "rollpack/replay/field_roles.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::StatusOr<std::unique_ptr<BufferContents>> BufferContents::Create(
    const ReplayOptions& options) {
  auto contents = std::make_unique<BufferContents>();
  ASSIGN_OR_RETURN(contents->table, Table::Create(options));
  ASSIGN_OR_RETURN(contents->feed, Feed::Create(options, contents->table->store()));
  contents->samples.plan = contents->table->gather_plan();
  contents->host_samples.plan = contents->samples.plan;
  ASSIGN_OR_RETURN(contents->host_samples.host, Device::Open("cpu"));
  GatherPlan& plain = contents->rows.plan;
  std::vector<Field> fields = options.spec.fields();
  for (size_t i = 0; i < fields.size(); ++i) plain.fetches.push_back({i, 0});
  plain.computed_fields = {fields.emplace_back(Field{Batch::kIds, {}, DType::kInt64})};
  ASSIGN_OR_RETURN(plain.batch, Spec::CreateExtended(std::move(fields)));
  return contents;
}

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Create(ReplayOptions options) {
  if (!options.fields_follow) RETURN_IF_ERROR(CheckRolesAreSure(options));
  return Recreate(std::move(options));
}

absl::StatusOr<std::unique_ptr<ReplayBuffer>> ReplayBuffer::Recreate(ReplayOptions options) {
  RETURN_IF_ERROR(CheckOptions(options));
  if (options.device == nullptr) {
    ASSIGN_OR_RETURN(options.device, Device::Open("cpu"));
  }
  auto state = std::make_unique<State>();
  state->is_for_gpu = !options.device->is_host();
  state->is_mapped_from_file = !options.path.empty();
  if (options.limiter) state->limiter.emplace(*options.limiter);
  if (!options.fields_follow) {
    ASSIGN_OR_RETURN(state->owned_contents, BufferContents::Create(options));
    state->contents = state->owned_contents.get();
  }
  state->options = std::move(options);
  if (!state->is_for_gpu && !state->is_mapped_from_file) state->CopyIntoForks();
  return std::unique_ptr<ReplayBuffer>(new ReplayBuffer(std::move(state)));
}

ReplayBuffer::ReplayBuffer(std::unique_ptr<State> state) : state_(std::move(state)) {}
ReplayBuffer::~ReplayBuffer() { state_->owner.AbandonInChild(state_); }

ReplayOptions ReplayBuffer::options() const {
  const State::Lock lock = state_->LockToRead();
  return state_->options;
}

Spec ReplayBuffer::batch_spec() const {
  const BufferContents* contents = state_->contents;
  return contents == nullptr ? Spec() : contents->samples.plan.batch;
}

absl::Status ReplayBuffer::SetFields(Spec spec, const Rows* first) {
  return SetFieldsIf(std::move(spec), [&](const Table& table) {
    return first == nullptr ? absl::OkStatus() : table.Prepare(*first).status();
  });
}

absl::Status ReplayBuffer::SetFieldsIf(Spec spec,
                                       const std::function<absl::Status(const Table&)>& accepts) {
  State& state = *state_;
  RETURN_IF_ERROR(state.CheckProcess());
  State::Lock lock(state.mutex);
  RETURN_IF_ERROR(state.AwaitSave(lock, Deadline({})));
  if (state.closed) return ClosedBuffer();
  if (state.owned_contents != nullptr)
    return absl::AlreadyExistsError("the fields are set already");
  ReplayOptions options = state.options;
  options.spec = std::move(spec);
  options.fields_follow = false;
  RETURN_IF_ERROR(CheckRolesAreSure(options));
  ASSIGN_OR_RETURN(std::unique_ptr<BufferContents> contents, BufferContents::Create(options));
  RETURN_IF_ERROR(accepts(*contents->table));
  state.options = std::move(options);
  state.owned_contents = std::move(contents);
  state.contents = state.owned_contents.get();
  state.can_sample.notify_all();
  return absl::OkStatus();
}

absl::Status ReplayBuffer::SetLimiter(const std::optional<RateLimit>& limit) {
  State& state = *state_;
  State::Lock lock(state.mutex);
  RETURN_IF_ERROR(state.AwaitSave(lock, Deadline({})));
  ReplayOptions options = state.options;
  options.limiter = limit;
  RETURN_IF_ERROR(CheckOptions(options));
  state.options = std::move(options);
  state.limiter = limit ? std::optional(RateLimiter(*limit)) : std::nullopt;
  state.can_add.notify_all();
  state.can_sample.notify_all();
  return absl::OkStatus();
}

}  // namespace rollpack
