// The GPU's half of a core dump.  The kernel writes the host's half when the process then aborts.
#pragma once
#include "common/shared_state.h"

namespace softgpu {

// Writes gpucore.PID, if `ulimit -c` allows it and no debugger is attached.  The device stays paused.
void dump_gpu_core(Control &control, int memfd);

} // namespace softgpu
