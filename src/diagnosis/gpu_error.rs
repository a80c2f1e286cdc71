//! Why the ROCm runtime aborted the program after an error on the GPU.
//!
//! No wave stops for a fault of the copy engine. On gfx11 and gfx12, none stops once it has freed its vector registers.

use std::sync::LazyLock;

use regex::Regex;

use super::Advice;
use super::transfer::{self, PAGE, Transfer};
use crate::inspect::hip_calls::{self, Probe};
use crate::inspect::{known, known_if_asked};
use crate::isa::Architecture;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// The C library formats a message for standard error in a buffer on the stack, at most this far down.
const FORMAT_DEPTH: u64 = 12 << 10;
/// An address this close above an allocation is taken to have run off its end. ROCm packs buffers into such blocks.
const MAX_OVERRUN: u64 = 2 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct GpuError {
    pub message: Option<RuntimeMessage>,
    pub origin: GpuErrorOrigin,
    /// The allocation that holds the page, or else the one just before it.
    pub allocation: Option<Allocation>,
}

/// What the runtime printed.
#[derive(Clone, Debug, PartialEq)]
pub enum RuntimeMessage {
    Fault {
        page: u64,
        reason: Option<String>,
    },
    /// `HSA_STATUS_ERROR_EXCEPTION`.
    QueueError(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum GpuErrorOrigin {
    /// A wave stopped with its fault, and the program was continued.
    StoppedWave,
    Transfer(Transfer),
    Unknown {
        /// The latest launch that may not have ended.
        launch: Option<NamedLaunch>,
        /// A GPU of the process can lose a wave that faults on its last store.
        may_lose_waves: bool,
    },
}

impl RuntimeMessage {
    /// From ROCr's `VMFaultHandler`, or clr's `callbackQueue`.
    pub fn find(text: &str) -> Option<Self> {
        static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
            let fault = r"(?:node-\d+|\)) on address (?:0x([0-9a-f]+)|\(nil\))[^.]*\. (?:Reason: ([ -~]+)\.)?";
            Regex::new(&format!(r"{fault}|(HSA_STATUS_ERROR\w*):")).expect("it is valid")
        });
        let found = MESSAGE.captures_iter(text).last()?;
        let part = |index| found.get(index).map(|part| part.as_str());
        Some(match part(3) {
            Some(status) => Self::QueueError(status.into()),
            None => Self::Fault {
                page: part(1).map_or(Some(0), |digits| u64::from_str_radix(digits, 16).ok())?,
                reason: part(2).map(str::to_owned),
            },
        })
    }

    /// The program's standard error is not ours to read in triage, after an attach or in a core file. But the message
    /// is often still on the stack of the thread that printed it and aborted.
    pub fn left_on_stack(lookup: &Lookup, thread: ThreadId) -> Fact<Option<Self>> {
        let context = Context::of(thread);
        let pointer = known(lookup.get(Evaluate { context, expression: "(unsigned long)$sp".into() }))?;
        let read = pointer.and_then(|text| parse_integer(text)).map(|pointer| {
            let start = Pointer::global(pointer.saturating_sub(FORMAT_DEPTH));
            lookup.get(ReadBytes { context: Some(context), start, length: FORMAT_DEPTH, keep: true })
        });
        Ok(known_if_asked(read)?.and_then(|readable| Self::find(&String::from_utf8_lossy(readable.from(0)))))
    }
}

impl GpuError {
    pub fn page(&self) -> Option<u64> {
        if let Some(RuntimeMessage::Fault { page, .. }) = self.message { Some(page) } else { None }
    }

    pub fn advice(&self) -> Vec<Advice> {
        let is_registered = |allocation: &Allocation| {
            allocation.memory == Some(MemoryKind::Registered) && self.page() < Some(allocation.end())
        };
        match (&self.origin, &self.message) {
            (GpuErrorOrigin::StoppedWave, _) => vec![Advice::InspectWaveBeforeContinuing],
            (_, Some(RuntimeMessage::QueueError(status))) if status.ends_with("OUT_OF_RESOURCES") => {
                vec![Advice::UseLessMemoryInKernel]
            }
            _ if self.allocation.as_ref().is_some_and(is_registered) => vec![Advice::KeepRegisteredMemory],
            (GpuErrorOrigin::Transfer(_), _) => vec![Advice::CheckTransfer],
            (GpuErrorOrigin::Unknown { may_lose_waves: true, .. }, _) => {
                vec![Advice::BuildUnoptimisedToKeepWave, Advice::CheckTransfer]
            }
            (GpuErrorOrigin::Unknown { .. }, _) => vec![Advice::CheckTransfer],
        }
    }
}

pub fn diagnose(lookup: &Lookup, thread: &Thread, message: Option<RuntimeMessage>) -> Fact<GpuError> {
    let mut error = GpuError { message, origin: GpuErrorOrigin::StoppedWave, allocation: None };
    if lookup.target.inferior(thread.inferior).is_some_and(|inferior| inferior.has_had_wave_fault) {
        return Ok(error);
    }
    let (devices, allocations) = (known(lookup.devices()), hip_calls::allocations(lookup, thread));
    let allocation = allocations?.zip(error.page()).and_then(|(allocations, page)| {
        let before = allocations.below(page.saturating_add(PAGE - 1));
        allocations.at(page).or(before.filter(|before| page.saturating_sub(before.end()) < MAX_OVERRUN))
    });
    error.allocation = allocation.map(|found| hip_calls::with_places(lookup, thread.inferior, found)).transpose()?;
    let mut agents = devices?.into_iter().flat_map(|devices| &devices.agents);
    let may_lose_waves = agents.any(|agent| Architecture::of(&agent.architecture).frees_registers_early);
    error.origin = GpuErrorOrigin::Unknown { launch: None, may_lose_waves };

    let Some(probe) = Probe::if_readable(lookup, thread.inferior)? else { return Ok(error) };
    let calls = transfer::unfinished(&probe)?;
    let launch = calls.iter().find(|call| call.launch_number().is_some());
    let transfer = match (&error.message, error.page()) {
        (_, Some(page)) => transfer::at(&probe, &calls, page)?,
        (None, _) if launch.is_none() => transfer::only(&probe, &calls)?,
        _ => None,
    };
    error.origin = match transfer {
        Some(transfer) => GpuErrorOrigin::Transfer(transfer),
        None => GpuErrorOrigin::Unknown { launch: launch.map(|call| probe.named(call)).transpose()?, may_lose_waves },
    };
    Ok(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_runtimes_messages() {
        let fault = |page, reason: &str| Some(RuntimeMessage::Fault { page, reason: Some(reason.into()) });
        let find = |rest| RuntimeMessage::find(&format!("Memory access fault by GPU node-2{rest}\n"));
        assert_eq!(find(" (Agent handle: 0x55) on address 0x7f00. Reason: Unknown."), fault(0x7f00, "Unknown"));
        assert_eq!(find(" on address (nil)(may not be exact address). Reason: ECC."), fault(0, "ECC"));
        assert_eq!(
            RuntimeMessage::find("Callback: Queue 0x1 aborting with error : HSA_STATUS_ERROR_EXCEPTION: An HSAIL"),
            Some(RuntimeMessage::QueueError("HSA_STATUS_ERROR_EXCEPTION".into()))
        );
        assert_eq!(RuntimeMessage::find("listening on address 0x10. "), None);
    }
}
