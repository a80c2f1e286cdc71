// The kernels with which the runtime fills and copies a GPU's own memory (clr, KernelBlitManager).
#pragma once
#include "common/types.h"

namespace softgpu {

// ROCm compiles them with a GPU's first queue, and loads them from memory (clr, Device::BlitProgram::create).
bool load_blit_kernels(u32 agent);

// `pattern` repeats every 8 bytes from `to`.
void submit_fill(u32 queue, void *to, u64 pattern, u64 bytes);
void submit_copy(u32 queue, void *to, const void *from, u64 bytes);

} // namespace softgpu
