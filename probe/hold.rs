//! Holds a process that starts to use a GPU until a debugger has attached. `src/probe/hold.rs` describes the protocol.

use core::ffi::CStr;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

use crate::buffer::Buffer;
use crate::hold_protocol::*;
use crate::system::{self, File};

/// How often the process looks for its debugger, and at most how seldom for wavebreak's files.
const TRACER_POLL_MS: u64 = 5;
const MAX_FOLDER_POLL_MS: u64 = 250;

/// Whom the program itself has admitted with `PR_SET_PTRACER`. MPI admits all, to copy straight between its ranks.
pub static OWN_TRACER: AtomicUsize = AtomicUsize::new(0);
const ANY_TRACER: usize = usize::MAX;

/// Holds each process once. Another thread that gets here meanwhile waits too.
pub fn wait_for_debugger() {
    // These hold pids, so that a forked child starts afresh.
    static BEGUN: AtomicU32 = AtomicU32::new(0);
    static ENDED: AtomicU32 = AtomicU32::new(0);
    let Some(folder) = system::variable(FOLDER_VARIABLE) else { return };
    let pid = system::process_id();
    if BEGUN.swap(pid, SeqCst) != pid {
        if !system::is_traced() {
            hold(folder, pid);
        }
        ENDED.store(pid, SeqCst);
    }
    while ENDED.load(SeqCst) != pid {
        system::sleep_ms(TRACER_POLL_MS);
    }
}

#[inline(never)]
fn hold(folder: &CStr, pid: u32) -> Option<()> {
    let folder = File::private_folder(folder)?;
    let mut machine = Buffer::<96>::new();
    machine.push(system::read_file(BOOT_ID, &mut [0; 36])).push(system::read_link(PID_NAMESPACE, &mut [0; 32]));
    let heartbeat = Heartbeat::read(&folder, machine.bytes()).filter(Heartbeat::may_be_alive)?;

    // The time tells a process from an earlier one with its pid, and from itself before an `exec`.
    let mut name = Buffer::new();
    let machine_hash = machine.bytes().iter().fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    name.number(machine_hash.into()).push(b"-").number(pid.into()).push(b"-").number(system::monotonic_ms());
    let mut process = Process { folder, name, machine, pid, allowed: 0 };
    if let Some(wavebreak) = heartbeat.local_pid {
        process.allow(wavebreak);
    }
    // It is made here, because NFS would remember for a while that there was no such file.
    process.folder.create_inside(process.file(REPLY_SUFFIX).c_str())?;
    process.announce(state::HELD)?;
    let is_local = heartbeat.local_pid.is_some();
    let end = process.wait(heartbeat);
    if end != state::ATTACHED {
        process.allow(0);
    } else if is_local {
        let mut file = Buffer::<32>::new();
        file.number(pid.into()).push(OWN_TERMINAL_SUFFIX.as_bytes());
        crate::output_labels::move_to_own_terminal(&process.folder, file.c_str());
    }
    // A debugger that has attached stays.
    if OWN_TRACER.load(SeqCst) != 0 {
        system::allow_tracer(OWN_TRACER.load(SeqCst));
    }
    process.announce(end)
}

struct Process {
    folder: File,
    name: Buffer<80>,
    machine: Buffer<96>,
    pid: u32,
    /// The process that may attach, with its descendants.
    allowed: u32,
}

impl Process {
    /// Gives the state in which the wait ended.
    fn wait(&mut self, mut heartbeat: Heartbeat) -> &'static str {
        let start = system::monotonic_ms();
        let (mut last_beat, mut next_look) = (start, start);
        while !system::is_traced() {
            let now = system::monotonic_ms();
            if now < next_look {
                system::sleep_ms(TRACER_POLL_MS);
                continue;
            }
            next_look = now + ((now - start) / 8).clamp(TRACER_POLL_MS, MAX_FOLDER_POLL_MS);

            let mut buffer = [0; 64];
            let reply = self.folder.open_inside(self.file(REPLY_SUFFIX).c_str());
            let reply = reply.map_or(&[][..], |file| file.read(&mut buffer));
            if field(reply, "release").is_some() {
                return state::RELEASED;
            }
            if let Some(debugger) = pid_in(reply, "allow").filter(|&debugger| debugger != self.allowed) {
                self.allow(debugger);
                self.announce(state::HELD);
            }

            match Heartbeat::read(&self.folder, self.machine.bytes()).filter(Heartbeat::may_be_alive) {
                Some(new) if new.count != heartbeat.count => (heartbeat, last_beat) = (new, now),
                Some(_) if now - last_beat <= heartbeat.silence_ms => {}
                _ => {
                    // Later processes then need not wait to learn it. If wavebreak was only paused, it writes it again.
                    self.folder.remove_inside(HEARTBEAT_FILE);
                    return state::GAVE_UP;
                }
            }
            if now - start > heartbeat.hold_ms {
                return state::GAVE_UP;
            }
        }
        state::ATTACHED
    }

    fn allow(&mut self, pid: u32) {
        if pid != self.allowed && OWN_TRACER.load(SeqCst) != ANY_TRACER {
            system::allow_tracer(pid as usize);
        }
        self.allowed = pid;
    }

    fn file(&self, suffix: &str) -> Buffer<80> {
        let mut file = self.name;
        file.push(suffix.as_bytes());
        file
    }

    /// Replaces the announcement in one step.
    fn announce(&self, state: &str) -> Option<()> {
        let mut text = Buffer::<4096>::new();
        text.field("state", state.as_bytes());
        text.field("pid", Buffer::<24>::new().number(self.pid.into()).bytes());
        text.field("allowed", Buffer::<24>::new().number(self.allowed.into()).bytes());
        text.field("machine", self.machine.bytes());
        text.field("host", system::read_file(c"/proc/sys/kernel/hostname", &mut [0; 65]).trim_ascii_end());
        for name in RANK_VARIABLES.split(' ') {
            if let Some(value) = system::variable(Buffer::<32>::new().push(name.as_bytes()).c_str()) {
                text.field(name, &value.to_bytes()[..value.count_bytes().min(64)]);
            }
        }
        text.field("program", system::read_link(c"/proc/self/exe", &mut [0; 2048]));
        let draft = self.file(".draft");
        let is_written = self.folder.create_inside(draft.c_str())?.write(text.bytes());
        (is_written && self.folder.rename_inside(draft.c_str(), self.file(ANNOUNCEMENT_SUFFIX).c_str())).then_some(())
    }
}

struct Heartbeat {
    count: u64,
    /// wavebreak's pid, if it runs on this machine.
    local_pid: Option<u32>,
    silence_ms: u64,
    hold_ms: u64,
}

impl Heartbeat {
    /// Opens the file anew, which is what makes NFS fetch it again.
    fn read(folder: &File, machine: &[u8]) -> Option<Self> {
        let mut buffer = [0; 256];
        let text = folder.open_inside(HEARTBEAT_FILE)?.read(&mut buffer);
        Some(Self {
            count: number(text, "count")?,
            local_pid: pid_in(text, "pid").filter(|_| !machine.is_empty() && field(text, "machine") == Some(machine)),
            silence_ms: number(text, "silence_ms")?,
            hold_ms: number(text, "hold_ms")?,
        })
    }

    fn may_be_alive(&self) -> bool {
        self.local_pid.is_none_or(system::process_exists)
    }
}

/// To `prctl`, -1 would mean any process at all.
fn pid_in(file: &[u8], name: &str) -> Option<u32> {
    number(file, name).filter(|pid| (1..=i32::MAX as u64).contains(pid)).map(|pid| pid as u32)
}
