#include "runtime/fragment_heap.h"
#include <algorithm>

namespace softgpu {

u64 FragmentHeap::allocate(u64 bytes) {
  u64 address, room = align_up(bytes, kBlockBytes), block;
  if (auto best = free_.lower_bound({bytes, 0}); best != free_.end()) {
    std::tie(room, address) = *best;
    block = fragments_[address].block;
    free_.erase(best);
  } else {
    if (bytes < kBlockBytes && !empty_blocks_.empty()) block = empty_blocks_.back(), empty_blocks_.pop_back();
    else block = map_block_(room);
    if (!block) return 0;
    address = block;
    blocks_in_use_ += room == kBlockBytes;
  }
  fragments_[address] = {bytes, block, true};
  // The rest of a large buffer's block is not given out, so that nothing small keeps it mapped.
  if (bytes < room && bytes < kBlockBytes) add_free(address + bytes, room - bytes, block);
  return address;
}

bool FragmentHeap::release(u64 address) {
  auto found = fragments_.find(address);
  if (found == fragments_.end() || !found->second.used) return false;
  u64 bytes = found->second.bytes, block = found->second.block;
  if (found != fragments_.begin()) absorb_if_free(std::prev(found), block, address, bytes);
  if (auto above = fragments_.erase(found); above != fragments_.end()) absorb_if_free(above, block, address, bytes);
  if (bytes > kBlockBytes) unmap_block_(block);
  else if (bytes == kBlockBytes) cache_block(block);
  else add_free(address, bytes, block);
  return true;
}

bool FragmentHeap::holds(u64 address, u64 bytes) const {
  auto after = fragments_.upper_bound(address);
  if (after == fragments_.begin()) return false;
  const auto &[start, fragment] = *std::prev(after);
  return fragment.used && address - start < fragment.bytes && bytes <= fragment.bytes - (address - start);
}

void FragmentHeap::add_free(u64 address, u64 bytes, u64 block) {
  fragments_[address] = {bytes, block, false};
  free_.insert({bytes, address});
}

void FragmentHeap::absorb_if_free(Position neighbour, u64 block, u64 &address, u64 &bytes) {
  if (neighbour->second.used || neighbour->second.block != block) return;
  address = std::min(address, neighbour->first);
  bytes += neighbour->second.bytes;
  free_.erase({neighbour->second.bytes, neighbour->first});
  fragments_.erase(neighbour);
}

// One empty block always stays mapped, and at most twice as many as are in use (SimpleHeap::balance).
void FragmentHeap::cache_block(u64 block) {
  --blocks_in_use_;
  empty_blocks_.push_back(block);
  while (empty_blocks_.size() > std::max<u64>(1, 2 * blocks_in_use_)) {
    unmap_block_(empty_blocks_.front());
    empty_blocks_.pop_front();
  }
}

} // namespace softgpu
