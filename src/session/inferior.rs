//! One inferior, and its present or latest process.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::Scrollback;
use crate::protocol::{Address, Listing, NamedLaunch, OsText, Signal, is_python_interpreter};

/// Disassembled functions are kept until they hold this many instructions.
const MAX_INSTRUCTIONS: usize = 60_000;

#[derive(Clone)]
pub(super) struct CodeObject {
    /// `file:///app#offset=4096&size=800`, or `memory://…`.
    pub uri: String,
    pub ranges: Vec<Range<Address>>,
}

#[derive(Clone, Default)]
pub struct Inferior {
    pub program: Option<OsText>,
    /// Its process has called `exec`, after which GDB would run the new program in the place of this one.
    pub has_executed: bool,
    /// Set while there is a process.
    pub pid: Option<u32>,
    pub is_live: bool,
    pub ending: Option<ExitStatus>,
    pub output: Scrollback,
    /// Whether one of its processes loaded HIP or HSA.
    pub(super) uses_gpu_runtime: bool,
    /// Whether one of its processes loaded `libpython`, or a module of Python's.
    pub(super) has_python_library: bool,
    /// Whether the probe is among the process's libraries.
    pub has_probe: bool,
    /// Whether its latest process loaded HIP or HSA without the probe, which would have come first.
    pub(super) lacked_probe: bool,
    pub(super) has_had_gpu_code: bool,
    /// Whether a wave of the process has stopped with a fault.
    pub has_had_wave_fault: bool,
    /// The failed launches whose error the latest process never read, once it has gone on to its end.
    pub unread_failures: Vec<NamedLaunch>,
    /// By GDB's id.
    pub(super) code_objects: BTreeMap<String, CodeObject>,
    pub(super) listings: VecDeque<Arc<Listing>>,
    /// Where waves were when precise memory was switched. A fault there may date from before.
    pub(super) places_at_switch: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExitStatus {
    Exited(i32),
    Terminated(Signal),
    /// Killed or detached by the debugger.
    Released,
}

impl Inferior {
    pub fn is_gpu_code(&self, address: Address) -> bool {
        self.code_objects.values().flat_map(|object| &object.ranges).any(|range| range.contains(&address))
    }

    /// It is false unless GDB has said where every code object lies.
    pub fn is_outside_gpu_code(&self, address: Address) -> bool {
        self.has_gpu_code() && self.unread_code_objects().next().is_none() && !self.is_gpu_code(address)
    }

    pub fn code_object_count(&self) -> usize {
        self.code_objects.len()
    }

    pub fn runs_python(&self) -> bool {
        self.has_python_library || self.program.as_ref().is_some_and(|program| is_python_interpreter(program.path()))
    }

    /// The URI of the code object that holds an address.
    pub fn code_object_at(&self, address: Address) -> Option<&str> {
        let mut loaded = self.code_objects.values();
        Some(&loaded.find(|code| code.ranges.iter().any(|range| range.contains(&address)))?.uri)
    }

    pub fn has_gpu_code(&self) -> bool {
        !self.code_objects.is_empty()
    }

    /// The code objects whose files GDB could not open, so that their addresses are unknown.
    pub fn unread_code_objects(&self) -> impl Iterator<Item = &String> {
        self.code_objects.values().filter(|object| object.ranges.is_empty()).map(|object| &object.uri)
    }

    /// HIP loads its own copy kernels from memory, the same for each GPU, and mostly before the program's code.
    pub fn has_own_gpu_code(&self) -> bool {
        let sizes = self
            .code_objects
            .values()
            .map(|object| Some(object.uri.strip_prefix("memory://")?.rsplit_once("size=")?.1));
        !matches!(sizes.dedup().at_most_one(), Ok(None | Some(Some(_))))
    }

    pub(super) fn keep_listing(&mut self, listing: Arc<Listing>) {
        self.listings.push_front(listing);
        let mut total = 0;
        self.listings.retain(|listing| {
            let fits = total < MAX_INSTRUCTIONS;
            total += listing.instructions.len();
            fits
        });
    }

    pub(super) fn forget_process(&mut self) {
        self.has_probe = false;
        self.has_had_wave_fault = false;
        self.code_objects.clear();
        self.listings.clear();
        self.places_at_switch.clear();
    }
}

impl std::fmt::Display for ExitStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(formatter, "exited with code {code}"),
            Self::Terminated(signal) => write!(formatter, "died of {}", signal.name),
            Self::Released => formatter.write_str("killed or detached"),
        }
    }
}
