//! Where the host stands when nothing has faulted: the library call that it is in, and the line that made it.

use serde::{Deserialize, Serialize};

use super::words;
use crate::inspect::user_code::is_user_frame;
use crate::protocol::*;
use crate::session::Lookup;

/// Calls that mean more to the user than whatever wraps them or implements them.
const INTERFACES: [&str; 7] = ["MPI_", "PMPI_", "mpi_", "hip", "nccl", "hsa_", "shmem_"];
/// With debug information for the C library, its frames look like the program's but for their files.
const MAX_FILES: usize = 24;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostLocation {
    /// `MPI_Allreduce`. `None` when the thread is in the program's own code.
    pub call: Option<String>,
    pub place: Option<PlaceReport>,
    /// Host threads in the process. The rest describes the first.
    pub threads: usize,
}

pub fn host_location(lookup: &Lookup) -> Option<HostLocation> {
    let hosts = || lookup.target.threads.of(lookup.target.focus.inferior).filter(|thread| thread.is_host());
    let stack = lookup.get(Backtrace { thread: hosts().next()?.id }).ok()?;
    let is_own = |frame: &Frame| {
        is_user_frame(frame) && frame.source.as_ref().is_some_and(|source| lookup.source(&source.file).is_ok())
    };
    let is_interface = |frame: &Frame| INTERFACES.iter().any(|start| frame.name().starts_with(start));
    let interface = stack.iter().rposition(is_interface);
    let outside = interface.map_or(0, |index| index + 1);
    let own = (outside..stack.len()).filter(|&index| stack[index].source.is_some()).take(MAX_FILES);
    let own = own.into_iter().find(|&index| is_own(&stack[index]));
    let own = own.or_else(|| stack.iter().position(|frame| frame.name() == "main"));
    let call = interface.or(own.map_or(Some(0), |own| own.checked_sub(1))).and_then(|index| stack.get(index));
    // A library's entry can have a private name, such as `_IO_default_uflow`, and then its system call says more.
    let is_private = |frame: &&Frame| interface.is_none() && frame.name().contains("_IO_") || frame.function.is_none();
    let call = call.map(|call| stack.first().filter(|_| is_private(&call)).unwrap_or(call));
    Some(HostLocation {
        call: call.map(|frame| public_name(frame.name()).to_owned()),
        place: own.map(|own| PlaceReport::from(&stack[own])),
        threads: hosts().count(),
    })
}

/// MPI and the C library export their functions under aliases.
fn public_name(name: &str) -> &str {
    let name = name.strip_prefix('P').filter(|rest| rest.starts_with("MPI_")).unwrap_or(name);
    ["__GI_", "__libc_", "_"].iter().fold(name, |name, prefix| name.trim_start_matches(prefix))
}

impl HostLocation {
    /// `waits in MPI_Allreduce`, or `runs in solve`.
    pub fn summary(&self) -> String {
        self.predicate(false)
    }

    /// The summary, for one host or for several.
    pub fn predicate(&self, is_plural: bool) -> String {
        let function = self.place.as_ref().and_then(|place| place.function.as_deref());
        let (one, many, name) = match self.call.as_deref() {
            Some(call) if is_waiting(call) => ("waits", "wait", call),
            Some(call) => ("is", "are", call),
            None => ("runs", "run", function.unwrap_or("an unknown function")),
        };
        format!("{} in {name}", if is_plural { many } else { one })
    }

    /// `app.c:12`.
    pub fn line(&self) -> Option<String> {
        words::line(self.place.as_ref()?)
    }

    pub fn sentence(&self) -> String {
        let link = if self.call.is_some() { ", called at" } else { " at" };
        format!("The host {}{}.", self.summary(), self.line().map(|line| format!("{link} {line}")).unwrap_or_default())
    }
}

/// Whether the name of a library call says that it blocks.
pub fn is_waiting(call: &str) -> bool {
    const SIGNS: &str =
        "mpi_ nccl synchronize hipmemcpy hipfree wait sleep pause lock join read recv poll select accept";
    // These hold a sign and mean something else, or say that the call returns at once.
    const LOOKALIKES: [&str; 5] = ["thread", "clock", "block", "unlock", "trylock"];
    const PROMPT: [&str; 6] = ["async", "mpi_wtime", "mpi_test", "mpi_is", "mpi_ir", "streamwait"];
    let call = call.to_ascii_lowercase();
    let telling = LOOKALIKES.iter().fold(call.clone(), |name, word| name.replace(word, " "));
    SIGNS.split(' ').any(|sign| telling.contains(sign)) && !PROMPT.iter().any(|word| call.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_that_blocks_is_said_to_wait() {
        for call in ["hipDeviceSynchronize", "hipMemcpy", "MPI_Allreduce", "clock_nanosleep", "pthread_mutex_lock"] {
            assert!(is_waiting(call), "{call}");
        }
        for call in ["clock_gettime", "pthread_mutex_unlock", "MPI_Wtime", "MPI_Irecv", "hipMemcpyAsync", "hipMalloc"] {
            assert!(!is_waiting(call), "{call}");
        }
    }
}
