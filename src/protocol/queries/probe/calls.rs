//! The ring of HIP calls: launches, copies, fills, allocations, waits, and calls that failed.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::layout::{self, flag, kind};
use super::{read_memory, records};
use crate::protocol::*;

/// Calls are read in aligned pages of this many.
const PAGE: u64 = 64;
const HIP_STREAM_PER_THREAD: u64 = 2;

queries! {
    /// Made by [`ProbeState::page_of`].
    pub struct ReadCalls {
        thread: ThreadId,
        ring: u64,
        /// The numbers of the calls.
        first: u64,
        last: u64,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HipCall {
    /// Counts all noted calls of the process, from 1.
    pub number: u64,
    /// For [`function_name`].
    pub function: u16,
    pub work: HipWork,
    pub callers: Callers,
    pub stream: u64,
    /// The calling thread's id in Linux, and its current device.
    pub thread: u32,
    pub device: u16,
    pub result: HipResult,
    /// It went into a graph, and did not run.
    pub is_captured: bool,
}

/// Sizes are in bytes. An address or a size of 0 is unknown.
#[derive(Clone, Debug, PartialEq)]
pub enum HipWork {
    Launch(KernelLaunch),
    GraphLaunch {
        launch: u64,
    },
    Copy {
        to: u64,
        from: u64,
        size: u64,
        direction: Option<CopyDirection>,
    },
    Fill {
        to: u64,
        size: u64,
    },
    Allocate {
        start: u64,
        size: u64,
    },
    Free {
        start: u64,
        size: u64,
    },
    WaitForDevice,
    WaitForStream,
    /// Any other call, which is noted only if it fails.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelLaunch {
    /// Counts the launches of the process, from 1. One that was captured into a graph has 0.
    pub launch: u64,
    /// Its mangled name.
    pub kernel: Option<ProbeText>,
    /// In workgroups.
    pub grid: Dim3,
    pub block: Dim3,
    pub shared: u64,
}

/// A launch with its names and its line looked up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedLaunch {
    pub number: Option<u64>,
    /// `hipLaunchKernel`.
    pub call: String,
    /// With its parameters. A graph's launch has no kernel, grid or block.
    pub kernel: Option<String>,
    pub grid: Option<Dim3>,
    pub block: Option<Dim3>,
    pub shared: u64,
    pub stream: u64,
    pub place: Option<CodePlace>,
    pub error: Option<HipErrorCode>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyDirection {
    OnHost,
    ToDevice,
    ToHost,
    OnDevice,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HipResult {
    /// The thread is still in the call.
    Pending,
    Success,
    /// A `<<<>>>` launch returns nothing, so its error is unread until the program asks for it.
    Failed {
        error: HipErrorCode,
        is_unread: bool,
    },
}

/// Calls that are alike in this run one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamKey {
    handle: u64,
    /// The default streams' handles mean another stream on each device, and one of them in each thread.
    device: Option<u16>,
    thread: Option<u32>,
}

impl ProbeState {
    /// The numbers of the calls that the ring still holds.
    pub fn kept_calls(&self) -> RangeInclusive<u64> {
        self.call_count.saturating_sub(layout::MAX_CALLS as u64 - 1).max(1)..=self.call_count
    }

    /// The query whose answer holds one of those calls.
    pub fn page_of(&self, thread: ThreadId, number: u64) -> ReadCalls {
        let first = number.saturating_sub(1) / PAGE * PAGE + 1;
        ReadCalls { thread, ring: self.calls, first, last: first.saturating_add(PAGE - 1).min(self.call_count) }
    }

    /// The queries for all of them, newest first.
    pub fn pages(&self, thread: ThreadId) -> impl Iterator<Item = ReadCalls> + Clone {
        let kept = self.kept_calls();
        let newest = (!kept.is_empty()).then(|| self.page_of(thread, *kept.end()));
        let older = move |page: &ReadCalls| (page.first > *kept.start()).then(|| self.page_of(thread, page.first - 1));
        std::iter::successors(newest, older)
    }
}

impl Query for ReadCalls {
    /// Oldest first.
    type Answer = Vec<HipCall>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let size = size_of::<layout::Call>() as u64;
        let start = self.ring.wrapping_add(self.first.saturating_sub(1) % layout::MAX_CALLS as u64 * size);
        vec![read_memory(self.thread, Address(start), (self.last.saturating_sub(self.first) + 1).min(PAGE) * size)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<HipCall>> {
        let calls = records::<layout::Call>(nth(replies, 0)?)?;
        let expected = calls.iter().zip(self.first..=self.last).filter(|(call, number)| call.number == *number);
        Ok(expected.filter_map(|(call, _)| HipCall::read(call)).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl HipCall {
    pub(super) fn read(call: &layout::Call) -> Option<Self> {
        let &layout::Call { launch, address, size, .. } = call;
        let has = |flag| call.flags & flag != 0;
        let dim3 = |[x, y, z]: [u32; 3]| Dim3 { x, y, z };
        let work = match call.kind {
            kind::LAUNCH => HipWork::Launch(KernelLaunch {
                launch,
                kernel: (call.kernel.length > 0).then(|| call.kernel.into()),
                grid: dim3(call.grid),
                block: dim3(call.block),
                shared: size,
            }),
            kind::GRAPH_LAUNCH => HipWork::GraphLaunch { launch },
            kind::COPY => {
                use CopyDirection::*;
                let direction = [OnHost, ToDevice, ToHost, OnDevice].get(usize::from(call.direction)).copied();
                HipWork::Copy { to: address, from: call.source, size, direction }
            }
            kind::FILL => HipWork::Fill { to: address, size },
            kind::ALLOCATE => HipWork::Allocate { start: address, size },
            kind::FREE => HipWork::Free { start: address, size },
            kind::WAIT_FOR_DEVICE => HipWork::WaitForDevice,
            kind::WAIT_FOR_STREAM => HipWork::WaitForStream,
            _ => HipWork::Other,
        };
        let result = match call.error {
            _ if !has(flag::RETURNED) => HipResult::Pending,
            0 => HipResult::Success,
            code => HipResult::Failed {
                error: HipErrorCode(code),
                is_unread: has(flag::CHEVRONS) && !has(flag::ERROR_READ),
            },
        };
        (call.number != 0).then_some(Self {
            number: call.number,
            function: call.function,
            work,
            callers: Callers::InProbe(call.callers),
            stream: call.stream,
            thread: call.thread,
            device: call.device,
            result,
            is_captured: has(flag::CAPTURED),
        })
    }

    pub fn kernel_launch(&self) -> Option<&KernelLaunch> {
        if let HipWork::Launch(launch) = &self.work { Some(launch) } else { None }
    }

    /// The number of a kernel's or a graph's launch.
    pub fn launch_number(&self) -> Option<u64> {
        match self.work {
            HipWork::Launch(KernelLaunch { launch, .. }) | HipWork::GraphLaunch { launch } if launch > 0 => {
                Some(launch)
            }
            _ => None,
        }
    }

    pub fn stream_key(&self) -> StreamKey {
        StreamKey {
            handle: self.stream,
            device: (self.stream <= HIP_STREAM_PER_THREAD).then_some(self.device),
            thread: (self.stream == HIP_STREAM_PER_THREAD).then_some(self.thread),
        }
    }

    /// Whether this is a wait that has returned, and so shows that an earlier call's work is done.
    pub fn has_waited_for(&self, earlier: &Self) -> bool {
        self.result == HipResult::Success
            && match self.work {
                HipWork::WaitForDevice => self.device == earlier.device,
                HipWork::WaitForStream => self.stream_key() == earlier.stream_key(),
                _ => false,
            }
    }
}
