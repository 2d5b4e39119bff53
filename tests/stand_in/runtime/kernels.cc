#include "tests/stand_in/runtime/kernels.h"

#include <numeric>
#include <ranges>
#include <utility>

#include "tests/stand_in/runtime/process.h"
#include "tests/stand_in/runtime/streams.h"

namespace stand_in {
namespace {

unsigned SizeOf(dim3 extent) { return extent.x * extent.y * extent.z; }

uint3 IndexIn(dim3 extent, unsigned flat) {
  return {flat % extent.x, flat / extent.x % extent.y, flat / extent.x / extent.y};
}

std::vector<unsigned> Shuffled(unsigned count, std::minstd_rand& random) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

}  // namespace

void Launch::FailAccess(const char* fault) { Fail(std::string("a kernel's access ") + fault); }

std::byte* Launch::GlobalAt(uint64_t address, size_t bytes, Access access) {
  auto extent = std::ranges::find_if(extents_, [&](const Extent& known) {
    return known.access == access && known.allocation->Holds(address, bytes);
  });
  if (extent == extents_.end()) {
    Allocation& allocation = FindForWork(address, bytes);
    const auto snapshot = std::ranges::find(snapshots, allocation.address, &Snapshot::address);
    const bool from_snapshot = reads_snapshots_ && snapshot != snapshots.end();
    extent =
        extents_.insert(extent, {&allocation, access,
                                 from_snapshot ? snapshot->contents.data() : allocation.contents,
                                 address, address});
  }
  extent->begin = std::min(extent->begin, address);
  extent->end = std::max(extent->end, address + bytes);
  std::byte* const at = extent->contents + (address - extent->allocation->address);
  if (access == Access::kWrite && writes_ != nullptr) {
    writes_->push_back({at, {at, at + bytes}});
  } else {
    known_parts_[KnownPartFor(address, access)] = {extent->begin, extent->end,
                                                   at - (address - extent->begin)};
  }
  return at;
}

// Blocks run one after another. A block's threads take turns from barrier to barrier. Both go in a
// shuffled order, over shared memory that starts as garbage.
void Launch::RunThreads(const Kernel& kernel) {
  extents_.clear();
  known_parts_ = {};
  std::minstd_rand random(Random()());
  const std::vector<unsigned> thread_order = Shuffled(SizeOf(block), random);
  static auto& registers = Immortal<std::vector<uint64_t>>();
  registers.resize(std::max(registers.size(), kernel.registers * SizeOf(block)));
  std::vector<Thread> threads;
  for (const unsigned block_number : Shuffled(SizeOf(grid), random)) {
    shared.assign(kernel.shared_bytes, std::byte{0xee});
    for (const unsigned number : thread_order) {
      threads.push_back({IndexIn(block, number), IndexIn(grid, block_number),
                         &registers[threads.size() * kernel.registers]});
    }
    while (!threads.empty()) {
      size_t waiting = 0;
      for (Thread& thread : threads) {
        if (kernel.resume(*this, thread)) threads[waiting++] = thread;
      }
      threads.resize(waiting);
    }
  }
}

// The host has changed pinned memory that the kernel can reach. That is a fault only if it changes
// what the kernel writes, as kernels read whole words and may drop their neighbours' bytes.
void Launch::RunBeforeAndAfterRefill(const Kernel& kernel) {
  std::vector<Write> writes;
  writes_ = &writes;
  reads_snapshots_ = true;
  RunThreads(kernel);
  writes_ = nullptr;
  reads_snapshots_ = false;
  std::vector<std::byte> expected;
  for (const auto& [at, before] : writes) expected.insert(expected.end(), at, at + before.size());
  for (const auto& [at, before] : std::views::reverse(writes)) std::ranges::copy(before, at);
  RunThreads(kernel);
  for (const std::byte* next = expected.data(); const auto& [at, before] : writes) {
    if (std::memcmp(at, std::exchange(next, next + before.size()), before.size()) != 0) {
      FailRefilled(kernel.name);
    }
  }
}

void Launch::Run(const Kernel& kernel) {
  std::erase_if(snapshots, [](const Snapshot& snapshot) {
    const Allocation* const now = PinnedAt(snapshot.address);
    return now == nullptr || now->writes != snapshot.writes ||
           now->bytes != snapshot.contents.size() ||
           std::memcmp(now->contents, snapshot.contents.data(), now->bytes) == 0;
  });
  snapshots.empty() ? RunThreads(kernel) : RunBeforeAndAfterRefill(kernel);
  for (const Extent& extent : extents_)
    Use(extent.begin, extent.end - extent.begin, extent.access, kernel.name);
}

}  // namespace stand_in
