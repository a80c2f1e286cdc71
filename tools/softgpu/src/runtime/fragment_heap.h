// Packs the small buffers of one GPU into blocks, as ROCr does (SimpleHeap in core/util/simple_heap.h).
#pragma once
#include "common/types.h"
#include <deque>
#include <functional>
#include <map>
#include <set>

namespace softgpu {

class FragmentHeap {
public:
  static constexpr u64 kBlockBytes = 2 << 20;

  // `map_block` returns 0 if there is no room.
  FragmentHeap(std::function<u64(u64 bytes)> map_block, std::function<void(u64 address)> unmap_block)
      : map_block_(std::move(map_block)), unmap_block_(std::move(unmap_block)) {}

  // Takes whole pages.  Returns 0 if there is no room.
  u64 allocate(u64 bytes);
  bool release(u64 address);
  // Whether one buffer that is in use holds the range.
  bool holds(u64 address, u64 bytes) const;

private:
  struct Fragment {
    u64 bytes, block;
    bool used;
  };
  using Position = std::map<u64, Fragment>::iterator;

  void add_free(u64 address, u64 bytes, u64 block);
  void absorb_if_free(Position neighbour, u64 block, u64 &address, u64 &bytes);
  void cache_block(u64 block);

  std::function<u64(u64)> map_block_;
  std::function<void(u64)> unmap_block_;
  std::map<u64, Fragment> fragments_;
  std::set<std::pair<u64, u64>> free_; // size and address
  std::deque<u64> empty_blocks_;
  u64 blocks_in_use_ = 0; // without those of large buffers
};

} // namespace softgpu
