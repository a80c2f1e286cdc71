//! Advice as sentences. They name command-line options and never keys, which users can rebind.

use std::cmp::Ordering;
use std::fmt;

use serde::{Serialize, Serializer};

use super::words::counted;
use crate::diagnosis::Advice;

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let named = |buffer: &Option<String>, otherwise: &str| {
            buffer.as_ref().map_or_else(|| otherwise.to_owned(), |name| format!("`{name}`"))
        };
        let text: &str = match self {
            Self::RerunWithPreciseMemory => "Run again with --precise-memory to stop at the instruction that faults.",
            Self::RerunWatchingAccesses => {
                "Run triage with --rerun. A second run then stops the wave just before the bad access."
            }
            Self::RerunWithXnack => {
                "For a large grid, --precise-memory --xnack on is faster. The wave then stops before it overwrites the address."
            }
            Self::RerunWithWaitingLaunches => {
                "For the Python line of this launch, run again with --rerun or AMD_SERIALIZE_KERNEL=3."
            }
            Self::TrackAllocations => {
                "Let wavebreak start the program, with --track-allocations on, to see the size of each buffer."
            }
            Self::CatchHipErrors => {
                "A failed allocation leaves a null pointer. Run with -ex \"catch hiperr\" to stop at the HIP call that fails."
            }
            Self::BuildUnoptimisedToKeepWave => "Build with -O0 and run again. A wave that faults then stops.",
            Self::BuildWithDebugInfo => "Build with -g to see source lines and variable names.",
            Self::UsePreciseAluExceptions => {
                "On gfx12 and later, -ex \"set amdgpu precise-alu-exceptions on\" stops at the instruction that raised it."
            }
            Self::UseAddressSanitizer => "Build with -fsanitize=address to find where the memory was first misused.",
            Self::UseDebuggerThatSeesGpu => {
                "Run it under ROCgdb to see the waves. `wavebreak doctor` checks that ROCgdb works."
            }
            Self::FindGpuCore => {
                "Put the GPU's core file beside this one. If there is none, run the program again under `wavebreak triage`."
            }
            Self::InspectWaveBeforeContinuing => {
                "Run again, and look at the wave that faults instead of continuing from it."
            }

            Self::CheckIndex { buffer } => {
                &format!("Check the index, and its bound, against the size of {}.", named(buffer, "the buffer"))
            }
            Self::AddMask { call } => &format!("Give `{call}` a `mask=` for the part of the block that is in bounds."),
            Self::CheckMask { call } => &format!("Check that the mask of `{call}` bounds every axis, at both ends."),
            Self::CheckSharedMemoryIndex => "Check the index, and the size of shared memory (LDS) in the launch.",
            Self::CheckLocalArrayIndex => "Check the index into the local array.",
            Self::CheckAllocated { buffer } => {
                &format!("Check that {} is allocated before the launch.", named(buffer, "the pointer"))
            }
            Self::CopyToDevice { buffer } => &format!(
                "Copy the data to memory from hipMalloc, or allocate {} with hipHostMalloc or hipMallocManaged.",
                named(buffer, "the pointer")
            ),
            Self::FreeAfterLastLaunch { buffer } => {
                &format!("Free {} only after the last launch that uses it.", named(buffer, "the pointer"))
            }
            Self::UseOwnGpusMemory { buffer } => &format!(
                "Call hipSetDevice with the same GPU before allocating {} and before the launch. To share it between GPUs, call hipDeviceEnablePeerAccess.",
                named(buffer, "the buffer")
            ),
            Self::LimitRecursion => {
                "Check that the recursion ends. If it must go this deep, raise hipLimitStackSize with hipDeviceSetLimit."
            }
            Self::RaiseStackLimit { needed, large_local } => &format!(
                "Move {} to global memory, or raise hipLimitStackSize{} with hipDeviceSetLimit. A launch cannot size the stack for recursion or for calls through pointers.",
                named(large_local, "large local arrays"),
                needed.map(|needed| format!(" above {}", counted(needed, "byte"))).unwrap_or_default()
            ),
            Self::SetFunctionPointer => {
                "Set the function pointer in device code before this call, or test it for null."
            }
            Self::TakeFunctionAddressOnDevice => {
                "Take the function's address in device code: keep it in a `__device__` variable, and read that with hipMemcpyFromSymbol."
            }
            Self::ConstructOnDevice => {
                "For a virtual call, construct the object in a kernel. A copy of the host's object points to the host's functions."
            }
            Self::CheckReturnAddress => {
                "Look for a write past a local array, which can overwrite a saved return address."
            }
            Self::UseLessMemoryInKernel => {
                "The launch needs more stack memory than the GPU has free. Use smaller local arrays, or free GPU memory."
            }
            Self::CheckFunctionPointers => {
                "Check that the function pointer, or the object of a virtual call, was set and has not been overwritten."
            }
            Self::CheckArchitecture => {
                "Check that --offload-arch names this GPU and that HSA_OVERRIDE_GFX_VERSION is unset. Then look for inline assembly, or a call through a bad function pointer."
            }
            Self::InspectVariables { lane } => &format!(
                "Look at the variables of {}. In optimised code some may be missing.",
                lane.map_or("the wave".into(), |lane| format!("lane {lane}"))
            ),

            Self::GuardStart => "Run again with --check memory-before to stop at the write.",
            Self::GuardEnd { alignment } => {
                &format!("Run again with --check memory --check-alignment {alignment} to stop at the write.")
            }
            Self::RerunSavingAll => {
                "Run again with --rerun, which saves all memory before that launch to find the line."
            }
            Self::AddBarrier { lines: None } => "Put __syncthreads() between the two accesses.",
            Self::AddBarrier { lines: Some([first, second]) } => &match first.cmp(second) {
                Ordering::Less => format!("Put __syncthreads() between line {first} and line {second}."),
                Ordering::Equal => {
                    format!("Split line {first}: read into a variable, call __syncthreads(), and then write.")
                }
                Ordering::Greater => {
                    format!("Put __syncthreads() after line {first}, before the loop comes back to line {second}.")
                }
            },
            Self::WriteOwnElement => "Let only one thread write each element, or use an atomic.",
            Self::WriteSharedMemoryFirst => {
                "Write each element before it is read, also in threads past the end of the data."
            }
            Self::CheckOperands => "Check where those operands come from. The wave is about to use them.",
            Self::CheckInput { buffer } => &format!("Check what the program puts into `{buffer}`."),
            Self::IgnoreValue { ignored } => {
                &format!("If it is meant, add --check-ignore {}.", super::words::quoted(ignored))
            }

            Self::CheckLaunchErrors => "Check hipGetLastError() after each <<<>>>: no other call returns its error.",
            Self::CopyToHost => "Copy the data with hipMemcpy, or allocate it with hipHostMalloc or hipMallocManaged.",
            Self::CheckTransfer => {
                "Check the pointers and the size of each copy or fill, and that its buffers are kept until it has ended."
            }
            Self::KeepRegisteredMemory => {
                "Keep memory from hipHostRegister until its copies have ended, and call hipHostUnregister before freeing it."
            }
            Self::ReadRuntimeMessage => {
                "Read the runtime's message on standard error. AMD_LOG_LEVEL=1 makes it say more."
            }
            Self::CheckHostArrayOverrun => "Look for a loop or a copy that runs off the end of a local array.",
            Self::CheckHostRecursion => "Look for infinite recursion or a large local array.",

            Self::FindWriterOfPolledAddress => {
                "Find the code that should write the polled address, and check that it runs."
            }
            Self::WriteBeforeBarrier => {
                "If that write comes after the barrier, it never happens, because the barrier waits for the spinning wave. Move the write before the barrier."
            }
            Self::CheckLockHeldByInactiveLane => {
                "If an inactive lane of this wave holds the lock, it cannot release it until the other lanes leave the loop."
            }
            Self::LaunchOnlyWhatFits { workgroups } => &format!(
                "A wait for the whole grid needs all of it on the GPU. Split the kernel in two at the wait, or launch at most {} with hipLaunchCooperativeKernel.",
                counted(*workgroups, "workgroup")
            ),
            Self::CheckLoopBound => "Check the loop's bound and its step: its variables have stopped changing.",
            Self::RerunWithoutPreciseMemory => {
                "Run again with --precise-memory=off. On gfx11 and gfx12, precise memory can hang a correct program."
            }
            Self::FindWriterOfStreamValue => {
                "Find the code that should write the value of hipStreamWaitValue, and check that it is not queued behind the wait."
            }
            Self::AllowTimeToStart => "Allow more time. If it never starts, check the GPU with `wavebreak doctor`.",
            Self::CheckHostWork => "The host is not waiting. Allow more time, or check the loop that it is in.",
            Self::MakeFlagVolatile => {
                "If the loop should wait for a flag, make the flag volatile or atomic. Otherwise the compiler reads it only once."
            }
            Self::CheckBarriers => "Check that every wave of the workgroup reaches the same __syncthreads() calls.",
            Self::CheckLoopCondition => {
                "Check that the loop's condition can become false in every lane, or allow more time."
            }
            Self::CheckHostLoop => "Check the loop on the host that launches them, or allow more time.",
            Self::CheckWhatHostWaitsFor => {
                "Look at what the host waits for: another process, input, a lock or a stream."
            }
        };
        formatter.write_str(text)
    }
}

impl Serialize for Advice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
