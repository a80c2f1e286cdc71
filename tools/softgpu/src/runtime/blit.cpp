#include "runtime/blit.h"
#include "runtime/api.h"
#include "runtime/image.h"
#include <algorithm>

// The Makefile compiles blit.cl for each of kGpus.  Each code object ends where the next begins.
extern "C" const char *const blit_elfs[];

namespace softgpu {
namespace {

constexpr u32 kGroupSize = 256, kMaxGroups = 16, kWideBytes = 16;

const CodeObject *loaded[kMaxAgents];

void submit(u32 queue, const char *name, u64 to, u64 source, u64 bytes, bool aligned) {
  const Kernel &kernel = loaded[Driver::get().agent_of(queue)]->kernels.at(name);
  u64 wide = aligned ? bytes / kWideBytes : 0;
  u64 items = std::min<u64>(align_up(aligned ? wide + 1 : bytes, kGroupSize), u64(kMaxGroups) * kGroupSize);
  const u64 values[] = {to, source, bytes, wide, items};
  AqlPacket packet{};
  packet.header = kPacketHeader;
  packet.dimensions = 1;
  std::fill_n(packet.workgroup_size, 3, 1);
  std::fill_n(packet.grid_size, 3, 1);
  packet.workgroup_size[0] = kGroupSize;
  packet.grid_size[0] = items;
  packet.kernel_descriptor = kernel.descriptor;
  const u8 *arguments = reinterpret_cast<const u8 *>(values);
  Driver::get().submit(queue, packet, {arguments, arguments + sizeof values});
}

} // namespace

bool load_blit_kernels(u32 agent) {
  const char *const *bounds = blit_elfs + Driver::get().settings.gpu.family;
  const std::string &elf = *new std::string(bounds[0], bounds[1]); // a debugger reads it at any time
  std::unique_ptr<CodeObject> code;
  if (CodeObject::load(elf, uri_of(elf), code)) return false;
  loaded[agent] = code.release();
  return true;
}

void submit_fill(u32 queue, void *to, u64 pattern, u64 bytes) {
  u64 address = reinterpret_cast<u64>(to);
  submit(queue, "__amd_rocclr_fillBufferAligned", address, pattern, bytes, address % kWideBytes == 0);
}

void submit_copy(u32 queue, void *to, const void *from, u64 bytes) {
  u64 target = reinterpret_cast<u64>(to), source = reinterpret_cast<u64>(from);
  submit(queue, "__amd_rocclr_copyBuffer", target, source, bytes, (target | source) % kWideBytes == 0);
}

} // namespace softgpu
