// HIP: copying and filling memory.  Within one GPU's memory a kernel does the work, as in clr's
// KernelBlitManager.  Otherwise the host stands in for the copy engine, once the stream has drained.
#include "runtime/api.h"
#include "runtime/blit.h"
#include <algorithm>
#include <sys/mman.h>

using namespace softgpu;

namespace {

// A range that starts in an allocation must end in it.
bool valid_range(const void *pointer, size_t bytes) {
  return pointer && (Driver::get().allocated(pointer, bytes) || !Driver::get().allocated(pointer, 1));
}

bool on_device(const void *pointer) {
  return Driver::get().allocated(pointer, 1) || Driver::get().shares_host_page(pointer);
}

bool is_local(const void *pointer, u32 queue) {
  return Driver::get().allocated(pointer, 1) && Driver::get().owner(pointer) == Driver::get().agent_of(queue);
}

// Registered pages that the program has unmapped give a fault when the GPU next uses them (Linux,
// validate_invalid_user_pages in amdgpu_amdkfd_gpuvm.c).
void fail_if_unmapped(const void *pointer, size_t bytes, u32 queue) {
  if (!Driver::get().shares_host_page(pointer)) return;
  u64 start = reinterpret_cast<u64>(pointer);
  for (u64 page = start & -kPageBytes; page < start + bytes; page += kPageBytes)
    if (msync(reinterpret_cast<void *>(page), kPageBytes, MS_ASYNC) != 0) Driver::get().fail_copy(queue, page);
}

hipError_t copy_rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t rows,
                     hipMemcpyKind kind, hipStream_t stream) {
  if (!width || !rows) return hipSuccess;
  if (width > to_pitch || width > from_pitch) return hipErrorInvalidPitchValue;
  bool names_device = kind != hipMemcpyHostToHost && kind != hipMemcpyDefault;
  if (names_device && !on_device(to) && !on_device(from)) return hipErrorInvalidValue;
  if (!valid_range(to, (rows - 1) * to_pitch + width) || !valid_range(from, (rows - 1) * from_pitch + width))
    return hipErrorInvalidValue;
  u32 queue;
  PROPAGATE(queue_of(stream, queue));
  bool by_kernel = rows == 1 && is_local(to, queue) && is_local(from, queue);
  if (by_kernel) submit_copy(queue, to, from, width);
  PROPAGATE(wait_for_stream(stream));
  if (by_kernel) return hipSuccess;
  fail_if_unmapped(from, (rows - 1) * from_pitch + width, queue);
  fail_if_unmapped(to, (rows - 1) * to_pitch + width, queue);
  for (size_t row = 0; row < rows; ++row)
    memmove(static_cast<u8 *>(to) + row * to_pitch, static_cast<const u8 *>(from) + row * from_pitch, width);
  return hipSuccess;
}

hipError_t copy(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream = nullptr) {
  return copy_rows(to, bytes, from, bytes, bytes, 1, kind, stream);
}

// `count` is the number of elements in a row.
template <class T>
hipError_t fill_rows(void *to, size_t pitch, T value, size_t count, size_t rows, hipStream_t stream) {
  if (!count || !rows) return hipSuccess;
  if (!Driver::get().allocated(to, (rows - 1) * pitch + count * sizeof(T))) return hipErrorInvalidValue;
  u32 queue;
  PROPAGATE(queue_of(stream, queue));
  bool by_kernel = rows == 1 && is_local(to, queue);
  T pattern[sizeof(u64) / sizeof(T)];
  std::fill(std::begin(pattern), std::end(pattern), value);
  if (by_kernel) submit_fill(queue, to, load<u64>(pattern), count * sizeof(T));
  PROPAGATE(wait_for_stream(stream));
  if (by_kernel) return hipSuccess;
  for (size_t row = 0; row < rows; ++row)
    std::fill_n(reinterpret_cast<T *>(static_cast<u8 *>(to) + row * pitch), count, value);
  return hipSuccess;
}

template <class T> hipError_t fill(void *to, T value, size_t count, hipStream_t stream = nullptr) {
  return fill_rows(to, 0, value, count, 1, stream);
}

hipError_t find_variable(const void *symbol, CodeObject::Variable &variable) {
  u32 agent;
  PROPAGATE(current_agent(agent));
  return registered_variable(symbol, agent, variable);
}

hipError_t symbol_range(const void *symbol, size_t offset, size_t bytes, void **address) {
  CodeObject::Variable variable;
  PROPAGATE(find_variable(symbol, variable));
  if (offset > variable.bytes || bytes > variable.bytes - offset) return hipErrorInvalidValue;
  return answer(address, variable.address + offset);
}

hipError_t copy_to_symbol(const void *symbol, const void *from, size_t bytes, size_t offset, hipMemcpyKind kind,
                          hipStream_t stream) {
  void *to;
  PROPAGATE(symbol_range(symbol, offset, bytes, &to));
  return copy(to, from, bytes, kind, stream);
}

hipError_t copy_from_symbol(void *to, const void *symbol, size_t bytes, size_t offset, hipMemcpyKind kind,
                            hipStream_t stream) {
  void *from;
  PROPAGATE(symbol_range(symbol, offset, bytes, &from));
  return copy(to, from, bytes, kind, stream);
}

} // namespace

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
  return record(copy(to, from, bytes, kind));
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return record(copy(to, from, bytes, kind, stream));
}

hipError_t hipMemcpyWithStream(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return record(copy(to, from, bytes, kind, stream));
}

hipError_t hipMemcpyHtoD(void *to, void *from, size_t bytes) {
  return record(copy(to, from, bytes, hipMemcpyHostToDevice));
}

hipError_t hipMemcpyHtoDAsync(void *to, void *from, size_t bytes, hipStream_t stream) {
  return record(copy(to, from, bytes, hipMemcpyHostToDevice, stream));
}

hipError_t hipMemcpyDtoH(void *to, void *from, size_t bytes) {
  return record(copy(to, from, bytes, hipMemcpyDeviceToHost));
}

hipError_t hipMemcpyDtoHAsync(void *to, void *from, size_t bytes, hipStream_t stream) {
  return record(copy(to, from, bytes, hipMemcpyDeviceToHost, stream));
}

hipError_t hipMemcpyDtoD(void *to, void *from, size_t bytes) {
  return record(copy(to, from, bytes, hipMemcpyDeviceToDevice));
}

hipError_t hipMemcpyDtoDAsync(void *to, void *from, size_t bytes, hipStream_t stream) {
  return record(copy(to, from, bytes, hipMemcpyDeviceToDevice, stream));
}

hipError_t hipMemcpyPeer(void *to, int, const void *from, int, size_t bytes) {
  return record(copy(to, from, bytes, hipMemcpyDeviceToDevice));
}

hipError_t hipMemcpyPeerAsync(void *to, int, const void *from, int, size_t bytes, hipStream_t stream) {
  return record(copy(to, from, bytes, hipMemcpyDeviceToDevice, stream));
}

hipError_t hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind kind) {
  return record(copy_rows(to, to_pitch, from, from_pitch, width, height, kind, nullptr));
}

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                            hipMemcpyKind kind, hipStream_t stream) {
  return record(copy_rows(to, to_pitch, from, from_pitch, width, height, kind, stream));
}

hipError_t hipMemset(void *to, int value, size_t bytes) { return record(fill<u8>(to, value, bytes)); }
hipError_t hipMemsetD8(void *to, u8 value, size_t count) { return record(fill(to, value, count)); }
hipError_t hipMemsetD16(void *to, u16 value, size_t count) { return record(fill(to, value, count)); }
hipError_t hipMemsetD32(void *to, int value, size_t count) { return record(fill(to, value, count)); }

hipError_t hipMemsetAsync(void *to, int value, size_t bytes, hipStream_t stream) {
  return record(fill<u8>(to, value, bytes, stream));
}

hipError_t hipMemsetD32Async(void *to, int value, size_t count, hipStream_t stream) {
  return record(fill(to, value, count, stream));
}

hipError_t hipMemset2D(void *to, size_t pitch, int value, size_t width, size_t height) {
  return record(fill_rows<u8>(to, pitch, value, width, height, nullptr));
}

hipError_t hipMemset2DAsync(void *to, size_t pitch, int value, size_t width, size_t height, hipStream_t stream) {
  return record(fill_rows<u8>(to, pitch, value, width, height, stream));
}

hipError_t hipGetSymbolAddress(void **address, const void *symbol) {
  return record(symbol_range(symbol, 0, 0, address));
}

hipError_t hipGetSymbolSize(size_t *bytes, const void *symbol) {
  CodeObject::Variable variable;
  RECORD_IF_FAILED(find_variable(symbol, variable));
  return record(answer(bytes, variable.bytes));
}

hipError_t hipMemcpyToSymbol(const void *symbol, const void *from, size_t bytes, size_t offset, hipMemcpyKind kind) {
  return record(copy_to_symbol(symbol, from, bytes, offset, kind, nullptr));
}

hipError_t hipMemcpyToSymbolAsync(const void *symbol, const void *from, size_t bytes, size_t offset, hipMemcpyKind kind,
                                  hipStream_t stream) {
  return record(copy_to_symbol(symbol, from, bytes, offset, kind, stream));
}

hipError_t hipMemcpyFromSymbol(void *to, const void *symbol, size_t bytes, size_t offset, hipMemcpyKind kind) {
  return record(copy_from_symbol(to, symbol, bytes, offset, kind, nullptr));
}

hipError_t hipMemcpyFromSymbolAsync(void *to, const void *symbol, size_t bytes, size_t offset, hipMemcpyKind kind,
                                    hipStream_t stream) {
  return record(copy_from_symbol(to, symbol, bytes, offset, kind, stream));
}
