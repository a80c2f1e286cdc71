// HIP: a GPU's memory in another process.
#include "runtime/api.h"
#include <unistd.h>

using namespace softgpu;

namespace {

// As ihipIpcMemHandle_t (clr, hipamd/src/hip_internal.hpp).
struct Handle {
  Driver::Exported memory;
  u64 bytes, offset;
  int owner;
  char reserved[12];
};
static_assert(sizeof(Handle) == sizeof(hipIpcMemHandle_t));

} // namespace

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *result, void *pointer) {
  void *start;
  size_t bytes;
  if (!result || !allocation_around(pointer, start, bytes)) return record(hipErrorInvalidValue);
  std::optional<Driver::Exported> memory = Driver::get().export_memory(start, bytes);
  if (!memory) return record(hipErrorInvalidValue);
  Handle handle{*memory, bytes, u64(static_cast<u8 *>(pointer) - static_cast<u8 *>(start)), getpid(), {}};
  memcpy(result, &handle, sizeof handle);
  return hipSuccess;
}

// It gives the start of the allocation, whatever offset the handle holds (clr, Device::IpcAttach).
hipError_t hipIpcOpenMemHandle(void **pointer, hipIpcMemHandle_t given, unsigned flags) {
  u32 agent;
  auto handle = load<Handle>(&given);
  if (!pointer || flags != hipIpcMemLazyEnablePeerAccess || !handle.bytes) return record(hipErrorInvalidValue);
  if (handle.owner == getpid()) return record(hipErrorInvalidContext);
  RECORD_IF_FAILED(current_agent(agent));
  u8 *start = Driver::get().import_memory(handle.memory);
  if (!start) return record(hipErrorInvalidDevicePointer);
  note_import(start, handle.bytes, device_of_agent(agent));
  *pointer = start;
  return hipSuccess;
}

hipError_t hipIpcCloseMemHandle(void *pointer) { return record(pointer ? free_memory(pointer) : hipErrorInvalidValue); }
