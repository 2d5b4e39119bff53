// Times one batch's way from host memory to a device, field by field and packed.
//   rollpack-bench-transfer DEVICE ROWS...
// Prints JSON. `rollpack bench transfer` checks what users type, and draws the table.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>

#include <absl/strings/numbers.h>
#include <nlohmann/json.hpp>

#include "rollpack/block.h"
#include "schema/exit_status.h"

namespace rollpack {
namespace {

using nlohmann::json;

// Heads-up hold'em, as sampled-regret learning records it.
absl::StatusOr<Spec> HoldemSpec() {
  return Spec::Create({{"policy_data", {659}},
                       {"value_data", {693}},
                       {"action_mask", {102}, DType::kBool},
                       {"rewards"},
                       {"regret_probs"}});
}

// The same random batch in each form that a method starts from, and the place where it arrives.
class Transfer {
 public:
  static absl::StatusOr<Transfer> Create(const Spec& spec, int64_t rows,
                                         const std::shared_ptr<Device>& device) {
    ASSIGN_OR_RETURN(Block packed, Block::Create(spec, rows, device));
    ASSIGN_OR_RETURN(Block scratch, Block::Create(spec, rows, device));
    ASSIGN_OR_RETURN(Block arrived, packed.AllocateOnDevice());
    ASSIGN_OR_RETURN(OwnedStream stream, device->CreateStream(Device::Priority::kNormal));
    Transfer transfer(std::move(packed), std::move(scratch), std::move(arrived), std::move(stream));
    std::mt19937_64 random(rows);
    for (size_t i = 0; i < spec.size(); ++i) {
      std::vector<std::byte>& values = transfer.pageable_.emplace_back(rows * spec[i].bytes());
      std::ranges::generate(values, [&] { return static_cast<std::byte>(random()); });
      ASSIGN_OR_RETURN(transfer.pinned_.emplace_back(), device->AllocateHost(std::ssize(values)));
      std::ranges::copy(values, transfer.pinned_.back().get());
      std::ranges::copy(values, transfer.packed_.data(i));
    }
    return transfer;
  }

  absl::Status PerFieldPageable() const {
    return EachField([&](size_t i) { return pageable_[i].data(); });
  }
  absl::Status PerFieldPinned() const {
    return EachField([&](size_t i) { return pinned_[i].get(); });
  }
  absl::Status PackedAfterwards() const {
    for (size_t i = 0; i < pageable_.size(); ++i) std::ranges::copy(pageable_[i], scratch_.data(i));
    return scratch_.CopyTo(arrived_, stream_.get());
  }
  absl::Status BornPacked() const { return packed_.CopyTo(arrived_, stream_.get()); }

  using Method = absl::Status (Transfer::*)() const;

  absl::Status RunToCompletion(Method method) const {
    RETURN_IF_ERROR(std::invoke(method, this));
    return Synchronize();
  }

  // Clears the destination, runs the method, and compares what arrived.
  absl::Status Verify(Method method) const {
    std::ranges::fill(scratch_.packed(), std::byte{0});
    RETURN_IF_ERROR(scratch_.CopyTo(arrived_, stream_.get()));
    RETURN_IF_ERROR(Synchronize());
    RETURN_IF_ERROR(RunToCompletion(method));
    std::ranges::fill(scratch_.packed(), std::byte{0});
    RETURN_IF_ERROR(arrived_.CopyTo(scratch_, stream_.get()));
    RETURN_IF_ERROR(Synchronize());
    for (size_t i = 0; i < pageable_.size(); ++i) {
      if (std::memcmp(scratch_.data(i), pageable_[i].data(), pageable_[i].size()) != 0) {
        return absl::DataLossError(scratch_.spec()[i].name + " arrived with other bytes");
      }
    }
    return absl::OkStatus();
  }

 private:
  Transfer(Block packed, Block scratch, Block arrived, OwnedStream stream)
      : packed_(std::move(packed)),
        scratch_(std::move(scratch)),
        arrived_(std::move(arrived)),
        stream_(std::move(stream)) {}

  absl::Status Synchronize() const { return packed_.device()->Synchronize(stream_.get()); }

  template <typename Source>
  absl::Status EachField(Source source) const {
    for (size_t i = 0; i < pageable_.size(); ++i) {
      RETURN_IF_ERROR(packed_.device()->Copy(arrived_.data(i), source(i), std::ssize(pageable_[i]),
                                             stream_.get()));
    }
    return absl::OkStatus();
  }

  Block packed_;
  Block scratch_;
  Block arrived_;
  OwnedStream stream_;
  std::vector<std::vector<std::byte>> pageable_;
  std::vector<Memory> pinned_;
};

// Wall time from the first call until the device has the bytes.
absl::StatusOr<json> Time(const Transfer& transfer, Transfer::Method method) {
  using Clock = std::chrono::steady_clock;
  for (int warm_up = 0; warm_up < 10; ++warm_up) RETURN_IF_ERROR(transfer.RunToCompletion(method));
  std::vector<double> times;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(100);
  while (times.size() < 30 || (times.size() < 5000 && Clock::now() < end)) {
    const Clock::time_point start = Clock::now();
    RETURN_IF_ERROR(transfer.RunToCompletion(method));
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return json{{"median_us", times[times.size() / 2]},
              {"p10_us", times[times.size() / 10]},
              {"p90_us", times[times.size() * 9 / 10]},
              {"repeats", times.size()}};
}

absl::Status Bench(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2) return Invalid("start this program with `rollpack bench transfer`");
  ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, Device::Open(arguments[0]));
  ASSIGN_OR_RETURN(const Spec spec, HoldemSpec());
  json report = {{"device", device->name()},
                 {"crossed_a_link", !device->is_host()},
                 {"row_bytes", spec.row_bytes()}};
  for (const Field& field : spec.fields()) report["fields"][field.name] = field.TypeString();
  for (size_t i = 1; i < arguments.size(); ++i) {
    int64_t rows = 0;
    if (!absl::SimpleAtoi(arguments[i], &rows))
      return Invalid(Quote(arguments[i]), " is too large");
    ASSIGN_OR_RETURN(const Transfer transfer, Transfer::Create(spec, rows, device));
    json result = {{"rows", rows}};
    for (const auto& [name, method] : {std::pair{"per_field_pageable", &Transfer::PerFieldPageable},
                                       {"per_field_pinned", &Transfer::PerFieldPinned},
                                       {"packed_afterwards", &Transfer::PackedAfterwards},
                                       {"born_packed", &Transfer::BornPacked}}) {
      RETURN_IF_ERROR(About(name, transfer.Verify(method)));
      ASSIGN_OR_RETURN(result[name], Time(transfer, method));
    }
    report["batches"].push_back(result);
  }
  std::puts(report.dump(2).c_str());
  return absl::OkStatus();
}

}  // namespace
}  // namespace rollpack

int main(int argc, char** argv) { return rollpack::RunProgram(argc, argv, rollpack::Bench); }
