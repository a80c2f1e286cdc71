//! Queries that read the probe's tables out of the program's memory, and name the places in them.
//!
//! They are plain reads of memory, so they also work behind a launcher and in a core file. Each names a host thread
//! of the process.

mod allocations;
mod calls;
#[path = "../../../../probe/check_layout.rs"]
#[allow(dead_code, reason = "the probe uses the rest")]
mod check_layout;
mod checks;
mod hip_errors;
#[path = "../../../../probe/layout.rs"]
#[allow(dead_code, reason = "the probe uses the rest")]
mod layout;
mod places;

pub use allocations::*;
pub use calls::*;
pub use checks::*;
pub use hip_errors::*;
pub use places::*;

use serde::{Deserialize, Serialize};

use crate::protocol::text::read_hex;
use crate::protocol::*;

/// How the probe's file name begins.
pub const PROBE_LIBRARY: &str = "libwavebreak-probe";
/// The probe's `hipMalloc` has this before its name in a backtrace.
pub const PROBE_FUNCTION_PREFIX: &str = "wavebreak_probe_";
/// The function in which the probe stops a process that ends with a launch's error unread.
pub const UNREAD_ERROR_TRAP: &str = "wavebreak_unread_launch_error";
/// The probe calls this before the launch that its environment names.
pub const LAUNCH_REACHED_FUNCTION: &str = "wavebreak_launch_reached";

/// No name is longer. It bounds what a table that the program has overwritten can make us read.
const MAX_TEXT_BYTES: u64 = 1 << 16;

queries! {
    pub struct ReadProbe {
        pub thread: ThreadId,
    }

    pub struct ReadProbeText {
        pub thread: ThreadId,
        pub text: ProbeText,
    }

    /// Runs a script that finds or writes the probe's file on GDB's machine, and prints its path.
    pub struct InstallProbe {
        pub script: String,
    }
}

/// Where the probe keeps a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProbeText {
    address: u64,
    length: u64,
}

/// How much the probe has noted, and where.
#[derive(Clone, Debug)]
pub struct ProbeState {
    pub call_count: u64,
    pub launch_count: u64,
    /// How many allocations were not noted, because the table was full.
    pub allocations_missed: u64,
    /// The `<<<>>>` launches that failed and whose error the program has not read yet, oldest first.
    pub unread: Vec<HipCall>,
    /// The text that [`function_name`] reads.
    pub functions: ProbeText,
    calls: u64,
    allocations: u64,
    allocation_count: u64,
}

impl Query for ReadProbe {
    type Answer = ProbeState;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![read_memory(self.thread, "&wavebreak_probe", size_of::<layout::Header>() as u64)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<ProbeState> {
        let header = records::<layout::Header>(nth(replies, 0)?)?.pop();
        let is_sound = |header: &layout::Header| {
            header.version == layout::VERSION && header.allocation_count <= layout::MAX_ALLOCATIONS as u64
        };
        let header = header
            .filter(is_sound)
            .ok_or(Unavailable::because("the probe's tables are damaged, or are of another version of wavebreak"))?;
        let mut unread: Vec<_> = header.unread.iter().filter_map(HipCall::read).collect();
        unread.sort_by_key(|call| call.number);
        Ok(ProbeState {
            call_count: header.call_count,
            launch_count: header.launch_count,
            allocations_missed: header.allocations_missed,
            unread,
            functions: header.functions.into(),
            calls: header.calls,
            allocations: header.allocations,
            allocation_count: header.allocation_count,
        })
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl From<layout::Text> for ProbeText {
    fn from(text: layout::Text) -> Self {
        Self { address: text.address, length: text.length.min(MAX_TEXT_BYTES) }
    }
}

impl ProbeText {
    fn command(self, thread: ThreadId) -> String {
        read_memory(thread, Address(self.address), self.length)
    }
}

impl Query for ReadProbeText {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![self.text.command(self.thread)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        Ok(String::from_utf8_lossy(&bytes(nth(replies, 0)?)?).into_owned())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for InstallProbe {
    type Answer = OsText;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", posix_shell(&self.script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<OsText> {
        let text = nth(replies, 0)?.text();
        let path = text.lines().find_map(|line| Some(line.split_once("probe: ")?.1.trim_end()));
        path.map(OsText::new).ok_or(Unavailable::because("no folder on the debugger's machine can hold it"))
    }

    fn scope(&self) -> Scope {
        Scope::Run
    }
}

/// The name of a call's function, from the text at [`ProbeState::functions`].
pub fn function_name(functions: &str, index: u16) -> &str {
    let name = functions.split(' ').nth(index.into()).unwrap_or("a HIP function");
    // Two are C++ functions, whose names begin `_Z24hip…` and go on with their parameters.
    name.strip_prefix("_Z24").and_then(|rest| rest.get(..24)).unwrap_or(name)
}

fn read_memory(thread: ThreadId, start: impl std::fmt::Display, length: u64) -> String {
    format!("-data-read-memory-bytes --thread {thread} --language c {start} {length}")
}

/// The bytes from the start of a read up to its first gap.
fn bytes(reply: &Reply) -> Fact<Vec<u8>> {
    let first = reply.get("memory").items().next().filter(|block| block.get("offset").parse() == Some(Address(0)));
    first
        .and_then(|block| read_hex(block.get("contents").raw()))
        .ok_or(Unavailable::because("the memory cannot be read"))
}

fn records<T: layout::Plain>(reply: &Reply) -> Fact<Vec<T>> {
    // SAFETY: each chunk has the size of a `T`, and any bytes make a valid one.
    let record = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
    Ok(bytes(reply)?.chunks_exact(size_of::<T>()).map(record).collect())
}
