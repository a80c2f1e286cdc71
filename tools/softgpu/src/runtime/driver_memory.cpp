// The driver's memory, laid out as ROCr and its libhsakmt lay it out.
#include "common/ipc.h"
#include "runtime/driver.h"
#include <algorithm>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

namespace softgpu {

using Lock = std::lock_guard<std::recursive_mutex>;

// Address space with an unmapped hole on each side, which a later mapping of the host's may fill.
// It is aligned to its size, up to 2 MiB (libhsakmt/src/fmm.c, mmap_aperture_allocate_aligned).
u8 *Driver::reserve_addresses(u64 bytes, u64 alignment, u64 hint) {
  static const char *const pages = getenv("HSA_SVM_GUARD_PAGES");
  u64 guard = (pages ? strtoul(pages, nullptr, 10) : 1) * kPageBytes;
  while (alignment < FragmentHeap::kBlockBytes && bytes >= 2 * alignment) alignment *= 2;
  u64 padded = bytes + alignment + 2 * guard - kPageBytes;
  void *room =
      mmap(reinterpret_cast<void *>(hint), padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  u64 before = align_up(reinterpret_cast<u64>(room) + guard, alignment) - reinterpret_cast<u64>(room);
  u8 *space = static_cast<u8 *>(room) + before;
  munmap(room, before);
  munmap(space + bytes, padded - before - bytes);
  return space;
}

u8 *Driver::allocate(u64 bytes, u64 alignment) { return map_allocation(bytes, alignment, 0); }

u8 *Driver::allocate_apart(u64 bytes) {
  Lock lock(mutex_);
  return map_allocation(bytes, kPageBytes, next_address_apart_ += u64(1) << 30);
}

// Only a GPU's ordinary memory is packed (KfdDriver::AllocateMemory).
u8 *Driver::allocate_on_agent(u32 agent, u64 bytes) {
  Lock lock(mutex_);
  if (bytes > settings.gpu.memory_bytes) return nullptr;
  if (FragmentHeap *heap = heap_of(agent)) return reinterpret_cast<u8 *>(heap->allocate(align_up(bytes, kPageBytes)));
  return map_allocation(bytes, kPageBytes, 0, agent);
}

// Anonymous pages that a child does not inherit (fmm.c, fmm_allocate_host_gpu).
u8 *Driver::allocate_pinned(u64 bytes) {
  Lock lock(mutex_);
  if (bytes > settings.gpu.memory_bytes) return nullptr;
  bytes = align_up(bytes, kPageBytes);
  u8 *memory = reserve_addresses(bytes, kPageBytes, 0);
  if (!memory) return nullptr;
  if (mmap(memory, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
    return munmap(memory, bytes), nullptr;
  madvise(memory, bytes, MADV_DONTFORK);
  allocations_[reinterpret_cast<u64>(memory)] = {bytes, 0, kEveryAgent};
  prctl(PR_SET_PTRACER, control_->device_pid.load());
  send({Command::MapHostPages, 0, reinterpret_cast<u64>(memory), bytes, 0});
  return memory;
}

u8 *Driver::map_allocation(u64 bytes, u64 alignment, u64 hint, u32 owner) {
  Lock lock(mutex_);
  if (bytes > settings.gpu.memory_bytes - allocated_bytes_) return nullptr;
  bytes = align_up(bytes, kPageBytes);
  u8 *space = reserve_addresses(bytes, alignment, hint);
  if (!space) return nullptr;
  u64 file_offset = control_->reserve(bytes), address = reinterpret_cast<u64>(space);
  u8 *memory = file_offset ? map_shared(memfd_, file_offset, bytes, space) : nullptr;
  if (!memory) return munmap(space, bytes), nullptr;
  allocations_[address] = {bytes, file_offset, owner};
  allocated_bytes_ += bytes;
  send({Command::Map, 0, address, bytes, file_offset, owner});
  return memory;
}

std::optional<Driver::Exported> Driver::export_memory(const void *start, u64 bytes) {
  Lock lock(mutex_);
  const auto *entry = allocation_at(start);
  if (!entry || entry->second.owner == kEveryAgent) return std::nullopt;
  u64 file_offset = entry->second.file_offset + (reinterpret_cast<u64>(start) - entry->first);
  return Exported{u64(getpid()), u64(memfd_), file_offset, align_up(bytes, kPageBytes)};
}

// The device has only this process's file, so it reaches the pages as it does the host's.
u8 *Driver::import_memory(const Exported &exported) {
  Lock lock(mutex_);
  std::string path = "/proc/" + std::to_string(exported.process) + "/fd/" + std::to_string(exported.file);
  int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  u8 *space = reserve_addresses(exported.bytes, kPageBytes, 0);
  u8 *memory = space ? map_shared(file, exported.file_offset, exported.bytes, space) : nullptr;
  close(file);
  if (!memory) return nullptr;
  allocations_[reinterpret_cast<u64>(memory)] = {exported.bytes, 0, kEveryAgent};
  prctl(PR_SET_PTRACER, control_->device_pid.load());
  send({Command::MapHostPages, 0, reinterpret_cast<u64>(memory), exported.bytes, 0});
  return memory;
}

void Driver::unmap_allocation(u64 address) {
  Allocation allocation = allocations_.extract(address).mapped();
  send({Command::Unmap, 0, address, 0, 0});
  munmap(reinterpret_cast<void *>(address), allocation.bytes);
  if (!allocation.file_offset) return;
  discard_shared(memfd_, allocation.file_offset, allocation.bytes);
  allocated_bytes_ -= allocation.bytes;
}

const std::pair<const u64, Driver::Allocation> *Driver::allocation_at(const void *address) const {
  auto after = allocations_.upper_bound(reinterpret_cast<u64>(address));
  if (after == allocations_.begin()) return nullptr;
  const auto &entry = *std::prev(after);
  return reinterpret_cast<u64>(address) - entry.first < entry.second.bytes ? &entry : nullptr;
}

bool Driver::release(void *pointer) {
  Lock lock(mutex_);
  u64 address = reinterpret_cast<u64>(pointer);
  if (FragmentHeap *heap = heap_of(owner(pointer))) return heap->release(address);
  if (!allocations_.count(address)) return false;
  unmap_allocation(address);
  return true;
}

bool Driver::allocated(const void *pointer, u64 bytes) {
  Lock lock(mutex_);
  u64 address = reinterpret_cast<u64>(pointer);
  if (FragmentHeap *heap = heap_of(owner(pointer))) return heap->holds(address, bytes);
  const auto *entry = allocation_at(pointer);
  return entry && bytes <= entry->second.bytes - (address - entry->first);
}

u32 Driver::owner(const void *address) {
  Lock lock(mutex_);
  const auto *entry = allocation_at(address);
  return entry ? entry->second.owner : kEveryAgent;
}

void Driver::map_for_device(const void *address, u64 bytes, u64 file_offset, u32 owner) {
  send({Command::Map, 0, reinterpret_cast<u64>(address), bytes, file_offset, owner});
}

void Driver::unmap_for_device(const void *address) { send({Command::Unmap, 0, reinterpret_cast<u64>(address), 0, 0}); }

void Driver::share_host_pages(const void *address, u64 bytes) {
  Lock lock(mutex_);
  host_pages_[reinterpret_cast<u64>(address)] = bytes;
  prctl(PR_SET_PTRACER, control_->device_pid.load());
  send({Command::MapHostPages, 0, reinterpret_cast<u64>(address), bytes, 0});
}

bool Driver::unshare_host_pages(const void *address) {
  Lock lock(mutex_);
  if (!host_pages_.erase(reinterpret_cast<u64>(address))) return false;
  send({Command::Unmap, 0, reinterpret_cast<u64>(address), 0, 0});
  return true;
}

bool Driver::shares_host_page(const void *address) {
  Lock lock(mutex_);
  return std::any_of(host_pages_.begin(), host_pages_.end(),
                     [&](auto range) { return reinterpret_cast<u64>(address) - range.first < range.second; });
}

} // namespace softgpu
