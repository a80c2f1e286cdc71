// Hostcalls: a wave asks the host for a service and sleeps until the listener thread has answered.
// Device printf, assert and malloc work this way.
#pragma once
#include "common/types.h"

namespace softgpu {

// The addresses that a kernel gets as hidden arguments, or 0 if there is no memory for them.
// The first call of hostcall_buffer starts the listener.
u64 hostcall_buffer(u32 agent);
u64 device_heap(u32 agent);

} // namespace softgpu
