#include "common/core_state.h"
#include <sys/mman.h>
#include <unistd.h>

namespace softgpu {
namespace {

// Precedes that many bytes.
struct Extent {
  u64 file_offset, bytes;
};

void append(std::string &state, int memfd, Extent extent) {
  state.append(reinterpret_cast<const char *>(&extent), sizeof extent);
  state.resize(state.size() + extent.bytes);
  pread(memfd, &state[state.size() - extent.bytes], extent.bytes, extent.file_offset);
}

} // namespace

std::string save_core_state(const Control &control, int memfd) {
  std::string state;
  append(state, memfd, {0, align_up(sizeof(Control), kPageBytes)});
  for (const Dispatch &dispatch : control.dispatches)
    if (dispatch.state == DispatchState::Running)
      append(state, memfd, {dispatch.layout.file_offset, dispatch.layout.bytes()});
  return state;
}

int load_core_state(const void *state, u64 bytes) {
  if (bytes < sizeof(Extent) + sizeof(Control)) return -1;
  int memfd = memfd_create("core", MFD_CLOEXEC);
  const u8 *next = static_cast<const u8 *>(state), *end = next + bytes;
  while (u64(end - next) >= sizeof(Extent)) {
    auto extent = load<Extent>(next);
    next += sizeof extent;
    if (extent.bytes > u64(end - next) || pwrite(memfd, next, extent.bytes, extent.file_offset) < 0) break;
    next += extent.bytes;
  }
  if (next == end) return memfd;
  close(memfd);
  return -1;
}

} // namespace softgpu
