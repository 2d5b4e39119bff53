#include "replay/feed.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "replay/unpack_plan.h"
#include "schema/status.h"

namespace rollpack {
namespace {

// The fields that follow a ticket's notes.
constexpr const char* kList = "@list";
constexpr const char* kStaged = "@staged";

// A mirror that nobody asked for leaves most of the device's memory to the model.
constexpr int64_t kFreeOverMirror = 4;
constexpr int64_t kLongCopy = 1 << 20;
// A kernel's read across the link takes as long for any row up to about half of this,
constexpr int64_t kLongRow = 1024;
// but so few short rows take it less time than the host would spend on gathering them.
constexpr int64_t kFewRows = 512;

// Lists each slot as `position` gives it.
template <typename Position>
void WriteList(const Block& ticket, std::span<const int64_t> slots, int64_t padding,
               Position position) {
  const std::span<int32_t> list = ticket.values<int32_t>(kList);
  for (size_t i = 0; i < slots.size(); ++i) {
    list[i] = slots[i] == padding ? UnpackJob::kPadding : static_cast<int32_t>(position(i));
  }
}

void UseTicketAt(const std::byte* address, const Block& ticket, UnpackJob& job) {
  job.ticket = address;
  job.list = reinterpret_cast<const int32_t*>(address + ticket.offset(*ticket.spec().Find(kList)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Feed>> Feed::Create(const ReplayOptions& options, Store& store) {
  // Its kernels are short, and must not queue behind the blocks of a long training kernel.
  ASSIGN_OR_RETURN(OwnedStream stream, options.device->CreateStream(Device::Priority::kHigh));
  std::unique_ptr<Feed> feed(new Feed(options, store, std::move(stream)));
  RETURN_IF_ERROR(feed->PlaceStore(std::holds_alternative<Fifo>(options.sampler)));
  return feed;
}

Feed::Feed(const ReplayOptions& options, Store& store, OwnedStream stream)
    : device_(options.device),
      store_(store),
      stream_(std::move(stream)),
      route_(options.route),
      gatherer_(options.gather_threads) {}

Feed::~Feed() { device_->Synchronize(stream_.get()).IgnoreError(); }

absl::Status Feed::PlaceStore(bool is_queue) {
  // A queue's rows cross once on any route, and often lie together.
  if (route_ == Route::kAuto && (device_->is_host() || is_queue)) route_ = Route::kStaged;
  if (route_ == Route::kStaged) return absl::OkStatus();
  ASSIGN_OR_RETURN(mapped_, device_->Map(store_.Row(0)));
  if (route_ == Route::kAuto) {
    ASSIGN_OR_RETURN(const int64_t free, device_->FreeBytes());
    if (store_.allocated_bytes() <= free / kFreeOverMirror) route_ = Route::kResident;
  }
  if (route_ != Route::kResident) return absl::OkStatus();
  absl::StatusOr<Memory> mirror = device_->Allocate(store_.allocated_bytes());
  RETURN_IF_ERROR(
      About("the resident route needs the whole store on the device; use the mapped "
            "one or a smaller capacity",
            mirror.status()));
  mirror_ = *std::move(mirror);
  store_.changes().emplace();
  return absl::OkStatus();
}

Route Feed::RouteFor(const Recipe& recipe, int64_t windows) const {
  if (route_ != Route::kAuto) return route_;
  const int64_t rows = recipe.lists * recipe.length;
  const bool long_rows = Gatherer::StagedBytes(store_.layout(), recipe) >= rows * kLongRow;
  return long_rows || windows <= kFewRows / rows ? Route::kMapped : Route::kStaged;
}

absl::StatusOr<Batch> Feed::Lease(const Kind& kind, int64_t windows) const {
  return kind.slots->Lease(windows, [&] { return MakeSlot(kind.recipe, windows); });
}

absl::StatusOr<FeedSlot> Feed::MakeSlot(const Recipe& recipe, int64_t windows) const {
  const Route route = RouteFor(recipe, windows);
  if (route == Route::kStaged && device_->is_host()) {
    ASSIGN_OR_RETURN(const Block block, Block::Create(recipe.batch, windows, device_));
    return FeedSlot{route, block, block};
  }
  std::vector<Field> fields = recipe.notes;
  fields.push_back({kList, {recipe.lists * recipe.length}, DType::kInt32});
  const int64_t staged = Gatherer::StagedBytes(store_.layout(), recipe);
  if (route == Route::kStaged) fields.push_back({kStaged, {staged}, DType::kUint8});
  // Positions have 31 bits, and those of staged frames count wide words in 32.
  if (windows > INT32_MAX / (recipe.lists * recipe.length) ||
      (route == Route::kStaged && windows > UINT32_MAX * kWideWordBytes / staged)) {
    return absl::ResourceExhaustedError(absl::StrCat("a batch of ", windows, " is too large"));
  }
  ASSIGN_OR_RETURN(Spec spec, Spec::Create(std::move(fields)));
  ASSIGN_OR_RETURN(Block block, Block::CreateOnDevice(recipe.batch, windows, device_));
  ASSIGN_OR_RETURN(Block ticket, Block::Create(std::move(spec), windows, device_));
  ASSIGN_OR_RETURN(FeedSlot::Unpacking unpacking, PrepareUnpacking(recipe, block, ticket));
  return FeedSlot{route, std::move(block), std::move(ticket), std::move(unpacking)};
}

absl::StatusOr<FeedSlot::Unpacking> Feed::PrepareUnpacking(const Recipe& recipe, const Block& block,
                                                           const Block& ticket) const {
  const UnpackPlan plan = UnpackPlan::Create(store_, recipe, block, ticket);
  const auto parts = std::as_bytes(std::span(plan.parts));
  const auto moves = std::as_bytes(std::span(plan.moves));
  ASSIGN_OR_RETURN(Spec spec, Spec::Create({{"parts", {std::ssize(parts)}, DType::kUint8},
                                            {"moves", {std::ssize(moves)}, DType::kUint8}}));
  ASSIGN_OR_RETURN(const Block host, Block::Create(std::move(spec), 1, device_));
  std::ranges::copy(parts, host.data(0));
  std::ranges::copy(moves, host.data(1));
  ASSIGN_OR_RETURN(const Block sent, host.DeviceTwin());
  ASSIGN_OR_RETURN(const Block ticket_on_device, ticket.DeviceTwin());
  ASSIGN_OR_RETURN(const std::byte* const mapped, device_->Map(ticket.packed().data()));
  const UnpackJob job = {.parts = reinterpret_cast<const UnpackPart*>(sent.data(0)),
                         .moves = reinterpret_cast<const UnpackMove*>(sent.data(1)),
                         .part_count = static_cast<int32_t>(plan.parts.size()),
                         .tiles = plan.tiles,
                         .row_bytes = store_.layout().row_bytes,
                         .to = block.packed().data()};
  return FeedSlot::Unpacking{ticket_on_device, mapped, host, sent, job, plan.stored_bytes};
}

absl::StatusOr<int64_t> Feed::Send(const Kind& kind, const Batch& batch,
                                   std::span<const int64_t> slots) {
  FeedSlot& slot = SlotPool::SlotOf(batch);
  slot.transfers = 1;
  if (!slot.unpacking) {
    SplitOnHost(kind.recipe, slot.block, slots);
    return 0;
  }
  const auto enqueue = [&]() -> absl::StatusOr<int64_t> {
    FeedSlot::Unpacking& unpacking = *slot.unpacking;
    if (!unpacking.plan_sent) {
      RETURN_IF_ERROR(unpacking.plan.CopyTo(unpacking.plan_on_device, stream_.get()));
      unpacking.plan_sent = true;
    }
    UnpackJob job = unpacking.job;
    ASSIGN_OR_RETURN(const int64_t bytes, slot.route == Route::kStaged
                                              ? Stage(kind.recipe, slot, slots, job)
                                              : PointAtStore(slot, slots, job));
    // Only the kernel writes the block, so the copy need not wait for the block's last readers.
    for (const FeedSlot::Consumer& consumer : slot.consumers) {
      RETURN_IF_ERROR(consumer.consumed->Precede(stream_.get()));
    }
    RETURN_IF_ERROR(device_->Unpack(job, stream_.get()));
    return device_->is_host() ? 0 : bytes;
  };
  absl::StatusOr<int64_t> bytes = enqueue();
  RETURN_IF_ERROR(slot.copied->Record(stream_.get()));  // Also after a part of the work.
  return bytes;
}

void Feed::SplitOnHost(const Recipe& recipe, const Block& to, std::span<const int64_t> slots) {
  const size_t rows = slots.size() / recipe.lists;
  for (int64_t list = 0; list < recipe.lists; ++list) {
    fetches_.clear();
    for (const Recipe::Fetch& fetch : recipe.fetches) {
      if (fetch.list == list) fetches_.push_back({fetch.field, to.data(fetch.field)});
    }
    gatherer_.Split(store_, slots.subspan(list * rows, rows), fetches_);
  }
}

absl::StatusOr<int64_t> Feed::Stage(const Recipe& recipe, FeedSlot& slot,
                                    std::span<const int64_t> slots, UnpackJob& job) {
  const Block& ticket = slot.ticket;
  std::byte* const sent = slot.unpacking->ticket_on_device.packed().data();
  const int64_t start = ticket.offset(*ticket.spec().Find(kStaged));
  job.rows = sent + start;

  int64_t first = store_.padding();
  int64_t last = -1;
  for (const int64_t at : slots) {
    first = std::min(first, at);
    last = std::max(last, at == store_.padding() ? last : at);
  }
  if (last >= 0 && last - first < std::ssize(slots) && store_.layout().pools.empty()) {
    // The rows lie together, so the one copy takes them straight from the store.
    WriteList(ticket, slots, store_.padding(), [&](size_t i) { return slots[i] - first; });
    UseTicketAt(slot.unpacking->mapped_ticket, ticket, job);
    Protect(slot);
    const int64_t bytes = (last - first + 1) * job.row_bytes;
    RETURN_IF_ERROR(device_->Copy(sent + start, store_.Row(first), bytes, stream_.get()));
    return start + bytes;
  }
  WriteList(ticket, slots, store_.padding(), [](size_t i) { return i; });
  UseTicketAt(sent, ticket, job);
  job.frames_follow_rows = true;
  std::byte* const host = ticket.packed().data();
  const int64_t bytes = start + gatherer_.Stage(store_, recipe, slots, host + start);
  RETURN_IF_ERROR(device_->Copy(sent, host, bytes, stream_.get()));
  return bytes;
}

absl::StatusOr<int64_t> Feed::PointAtStore(FeedSlot& slot, std::span<const int64_t> slots,
                                           UnpackJob& job) {
  const FeedSlot::Unpacking& unpacking = *slot.unpacking;
  job.across_link = slot.route == Route::kMapped;
  job.rows = job.across_link ? mapped_ : mirror_.get();
  if (!job.across_link) RETURN_IF_ERROR(UpdateMirror());
  WriteList(slot.ticket, slots, store_.padding(), [&](size_t i) { return slots[i]; });
  UseTicketAt(unpacking.ticket_on_device.packed().data(), slot.ticket, job);
  // A mirror's rows too: the copy that brings them there may not have run yet.
  Protect(slot);
  RETURN_IF_ERROR(slot.ticket.CopyTo(unpacking.ticket_on_device, stream_.get()));
  return std::ssize(slot.ticket.packed()) + (job.across_link ? unpacking.stored_bytes : 0);
}

void Feed::Protect(const FeedSlot& slot) {
  // No row of a window is older than its first.
  const std::span<const int64_t> ids = slot.ticket.values<int64_t>(Batch::kIds);
  if (!ids.empty()) store_.readers().Add(slot.copied, std::ranges::min(ids));
}

// A row that no batch has chosen may be overwritten while it is copied. It is then copied again.
absl::Status Feed::UpdateMirror() {
  for (const auto [begin, end] : store_.changes()->Merged()) {
    RETURN_IF_ERROR(
        device_->Copy(mirror_.get() + begin, store_.Row(0) + begin, end - begin, stream_.get()));
  }
  store_.changes()->Clear();
  return absl::OkStatus();
}

void Feed::Stored() {
  // After a failure the changes remain, and the next batch reports it.
  if (mirror_ != nullptr && store_.changes()->bytes() >= kLongCopy) UpdateMirror().IgnoreError();
}

}  // namespace rollpack
