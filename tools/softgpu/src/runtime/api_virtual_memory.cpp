// HIP: virtual memory.  The pages are mapped for the GPU alone, and the host keeps its reservation, which
// has no permissions (ROCr, Runtime::VMemoryHandleMap and MappedHandleAllowedAgent::EnableAccess).
#include "runtime/api.h"
#include <sys/mman.h>

using namespace softgpu;

struct ihipMemGenericAllocationHandle {
  u64 file_offset, bytes;
};

namespace {

std::mutex mutex;
std::map<const void *, ihipMemGenericAllocationHandle> mapped;

bool whole_pages(size_t bytes) { return bytes && bytes % kPageBytes == 0; }

} // namespace

hipError_t hipMemGetAllocationGranularity(size_t *granularity, const hipMemAllocationProp *,
                                          hipMemAllocationGranularity_flags) {
  return record(answer(granularity, kPageBytes));
}

hipError_t hipMemAddressReserve(void **pointer, size_t bytes, size_t alignment, void *, unsigned long long) {
  if (!whole_pages(bytes)) return record(hipErrorInvalidValue);
  u8 *range = Driver::reserve_addresses(bytes, std::max<u64>(alignment, kPageBytes), 0);
  return record(range ? answer(pointer, range) : hipErrorOutOfMemory);
}

hipError_t hipMemAddressFree(void *pointer, size_t bytes) {
  return record(munmap(pointer, bytes) ? hipErrorInvalidValue : hipSuccess);
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *handle, size_t bytes, const hipMemAllocationProp *,
                        unsigned long long) {
  if (!handle || !whole_pages(bytes)) return record(hipErrorInvalidValue);
  u64 file_offset = Driver::get().create_pages(bytes);
  if (!file_offset) return record(hipErrorOutOfMemory);
  *handle = new ihipMemGenericAllocationHandle{file_offset, bytes};
  return hipSuccess;
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle) {
  delete handle;
  return hipSuccess;
}

hipError_t hipMemMap(void *pointer, size_t bytes, size_t offset, hipMemGenericAllocationHandle_t handle,
                     unsigned long long) {
  if (!handle || offset || bytes != handle->bytes) return record(hipErrorInvalidValue);
  std::lock_guard lock(mutex);
  mapped[pointer] = *handle;
  return hipSuccess;
}

hipError_t hipMemSetAccess(void *pointer, size_t bytes, const hipMemAccessDesc *access, size_t count) {
  if (!access || !count) return record(hipErrorInvalidValue);
  RECORD_IF_FAILED(check_device(access->location.id));
  u32 owner = count > 1 ? kEveryAgent : Driver::get().settings.hip_agents[access->location.id];
  std::lock_guard lock(mutex);
  auto end = mapped.lower_bound(static_cast<u8 *>(pointer) + bytes);
  for (auto part = mapped.lower_bound(pointer); part != end; ++part)
    Driver::get().map_for_device(part->first, part->second.bytes, part->second.file_offset, owner);
  return hipSuccess;
}

hipError_t hipMemUnmap(void *pointer, size_t bytes) {
  Driver::get().wait_for_all();
  std::lock_guard lock(mutex);
  auto end = mapped.lower_bound(static_cast<u8 *>(pointer) + bytes);
  for (auto part = mapped.lower_bound(pointer); part != end; part = mapped.erase(part))
    Driver::get().unmap_for_device(part->first);
  return hipSuccess;
}
