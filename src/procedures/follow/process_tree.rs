//! The processes of this machine, from `/proc`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::journal::JobProcess;
use crate::probe;
use crate::procedures::rank::Rank;
use crate::protocol::OsText;
use crate::session::is_gpu_runtime;

/// Those that were alive when it was read.
pub struct ProcessTree(BTreeMap<u32, Status>);

#[derive(Clone, Copy, PartialEq)]
pub struct Status {
    parent: u32,
    group: u32,
    /// It tells a process from a later one with its pid.
    started: u64,
}

impl ProcessTree {
    pub fn read() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Self(pids.filter_map(|pid| Some((pid, status(pid)?))).collect())
    }

    /// All descendants.
    pub fn below(&self, pids: &[u32]) -> Vec<u32> {
        self.0.keys().copied().filter(|&pid| self.ancestors(pid).any(|ancestor| pids.contains(&ancestor))).collect()
    }

    pub fn parents_first(&self, mut pids: Vec<u32>) -> Vec<u32> {
        pids.sort_by_cached_key(|&pid| self.ancestors(pid).count());
        pids
    }

    pub fn is_below(&self, pid: u32, ancestor: u32) -> bool {
        self.ancestors(pid).any(|other| other == ancestor)
    }

    pub fn has_children(&self, pid: u32) -> bool {
        self.0.values().any(|status| status.parent == pid)
    }

    /// Whether a terminal's signals to wavebreak go to this process too.
    pub fn shares_our_group(&self, pid: u32) -> bool {
        let group = |pid| self.0.get(&pid).map(|status| status.group);
        group(pid) == group(std::process::id())
    }

    /// The members of the process groups that these lead.
    pub fn in_groups_of(&self, leaders: &[u32]) -> Vec<u32> {
        self.0.iter().filter(|(_, status)| leaders.contains(&status.group)).map(|(&pid, _)| pid).collect()
    }

    /// The processes that were started with this folder as the probe's.
    pub fn announcing_in(&self, folder: &Path) -> Vec<u32> {
        let wanted = [probe::FOLDER_VARIABLE_NAME.as_bytes(), b"=", folder.as_os_str().as_bytes()].concat();
        let since = self.0.get(&std::process::id()).map_or(0, |own| own.started);
        let later = self.0.iter().filter(|(_, status)| status.started >= since).map(|(&pid, _)| pid);
        later.filter(|&pid| environment(pid).split_str("\0").any(|variable| variable == wanted)).collect()
    }

    /// Whether a process of this tree is still there.
    pub fn still_has(&self, pid: u32) -> bool {
        self.0.get(&pid).zip(status(pid)).is_some_and(|(then, now)| then.started == now.started)
    }

    /// The processes were not all read at one moment, so they may seem to form a circle.
    fn ancestors(&self, pid: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(pid), |pid| Some(self.0.get(pid)?.parent)).skip(1).take(self.0.len())
    }
}

pub fn is_alive(pid: u32) -> bool {
    status(pid).is_some()
}

pub fn is_below_us(pid: u32) -> bool {
    const MAX_DEPTH: usize = 1024;
    let mut ancestors = std::iter::successors(Some(pid), |&pid| Some(status(pid)?.parent)).take(MAX_DEPTH);
    ancestors.any(|ancestor| ancestor == std::process::id())
}

pub fn has_gpu_runtime(pid: u32) -> bool {
    fs::read(format!("/proc/{pid}/maps")).is_ok_and(|maps| maps.to_str_lossy().lines().any(is_gpu_runtime))
}

pub fn describe(pid: u32) -> Option<JobProcess> {
    let environment = environment(pid);
    let rank = Rank::from(|name| {
        let value = |variable: &[u8]| {
            Some(variable.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.to_str_lossy().into_owned())
        };
        environment.split_str("\0").find_map(value)
    });
    let program = OsText::new(fs::read_link(format!("/proc/{pid}/exe")).ok()?);
    Some(JobProcess { pid, host: None, program, rank: rank.number, ranks: rank.of, was_held: false })
}

fn environment(pid: u32) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default()
}

/// `None` for a process that has ended, even if its parent has not waited for it yet.
fn status(pid: u32) -> Option<Status> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes in brackets, and may hold anything.
    let fields: Vec<_> = text.rsplit_once_str(") ")?.1.to_str().ok()?.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
    // A process whose first thread has ended is shown as a zombie too.
    let has_ended = matches!(fields[0], "Z" | "X") && number(17)? <= 1;
    (!has_ended).then_some(Status { parent: number(1)? as u32, group: number(2)? as u32, started: number(19)? })
}
