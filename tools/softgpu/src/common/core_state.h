// The GPU's state in a core file: the contents of its note, which only the debugger library reads.
//
// The driver's note describes agents and queues (LLVM's AMDGPUUsage, "Core file note").  Ours holds the parts of the
// shared memory that have the same job: `Control`, and the waves of the running dispatches.
#pragma once
#include "common/shared_state.h"
#include <string>

namespace softgpu {

// The device must be paused.
std::string save_core_state(const Control &control, int memfd);
// Returns a new memfd with that state, or -1 if it is damaged.
int load_core_state(const void *state, u64 bytes);

} // namespace softgpu
