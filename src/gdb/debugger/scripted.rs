//! A GDB that a test plays by hand, on tokio's paused clock.
//!
//! It answers routine commands (stacks, listings, breakpoints and settings) by itself. The test answers the commands
//! that resume or interrupt, and chooses the order of events:
//!
//! ```ignore
//! scripted::run(Mode::AllStop, PLAIN, async |gdb| {
//!     let step = gdb.start(async |debugger| step(&debugger, ResumeKind::Next).await);
//!     gdb.expect("-exec-next --thread 2").await.running(2).stopped(2, PLAIN + 4, STEPPED);
//!     gdb.finish(step).await.unwrap();
//! });
//! ```
//!
//! Thread 1 is the host's. Waves 2 and 3 are one workgroup, and wave 4 is another. The user has breakpoint 1.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use itertools::Itertools;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{Instant, sleep};

use super::Debugger;
use crate::gdb::{Invocation, LiveSession, multiplex};
use crate::journal::{Event, Note, SessionInfo};
use crate::protocol::*;

/// A kernel with a barrier: where it starts, its barrier, and the line after that.
pub const SYNCED: u64 = 0x100;
pub const BARRIER: u64 = 0x104;
pub const PAST_BARRIER: u64 = 0x108;
/// A kernel of three lines with no barrier. The user's breakpoint is on the last.
pub const PLAIN: u64 = 0x200;
pub const USER_BREAKPOINT: u64 = 0x208;
pub const HOST_PC: u64 = 0x900;
const CODE: [(u64, u32, &str); 7] = [
    (SYNCED, 10, "s_waitcnt lgkmcnt(0)"),
    (BARRIER, 10, "s_barrier"),
    (PAST_BARRIER, 11, "global_store_dword v[0:1], v2, off"),
    (PAST_BARRIER + 4, 12, "s_endpgm"),
    (PLAIN, 20, "v_mov_b32_e32 v0, 0"),
    (PLAIN + 4, 21, "v_mov_b32_e32 v1, 0"),
    (USER_BREAKPOINT, 22, "s_endpgm"),
];

/// Reasons for [`ScriptedGdb::stopped`].
pub const STEPPED: &str = r#"reason="end-stepping-range""#;
pub const SIGINT: &str = r#"reason="signal-received",signal-name="SIGINT""#;
pub const SIGSEGV: &str = r#"reason="signal-received",signal-name="SIGSEGV""#;
pub const NO_SIGNAL: &str = r#"reason="signal-received",signal-name="0""#;

/// What [`ScriptedGdb::expect`] gets when GDB itself is sent SIGINT.
pub const SIGINT_TO_GDB: &str = "SIGINT to GDB";

/// Longer than any wait of ours. It takes no real time.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    AllStop,
    NonStop,
}

/// A pipe or a network may cut GDB's output anywhere, so each test runs with both extremes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Delivery {
    LineByLine,
    AllAtOnce,
}

pub struct ScriptedGdb {
    pub debugger: Debugger,
    /// GDB's `scheduler-locking`.
    pub locking: String,
    mode: Mode,
    delivery: Delivery,
    input: mpsc::UnboundedReceiver<Vec<u8>>,
    commands: VecDeque<String>,
    /// That of the command which is being answered.
    token: String,
    output: Vec<String>,
    threads: BTreeMap<u32, FakeThread>,
    breakpoints: BTreeMap<u32, FakeBreakpoint>,
    breakpoints_made: u32,
}

struct FakeThread {
    pc: u64,
    running: bool,
}

struct FakeBreakpoint {
    address: u64,
    thread: Option<u32>,
    enabled: bool,
}

/// Plays a test with every wave stopped at `pc`, and wave 2 selected. A failure prints the MI traffic.
pub fn run(mode: Mode, pc: u64, test: impl AsyncFn(&mut ScriptedGdb)) {
    for delivery in [Delivery::AllAtOnce, Delivery::LineByLine] {
        println!("--- {mode:?}, {delivery:?}");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        LocalSet::new().block_on(&runtime, async {
            let mut gdb = ScriptedGdb::new(mode, delivery);
            gdb.launch(pc).await;
            test(&mut gdb).await;
            gdb.assert_tidy().await;
        });
    }
}

impl ScriptedGdb {
    /// Starts a procedure, which runs whenever the test awaits.
    pub fn start<T: 'static>(&self, procedure: impl AsyncFnOnce(Debugger) -> T + 'static) -> JoinHandle<T> {
        let debugger = self.debugger.clone();
        spawn_local(async move { procedure(debugger).await })
    }

    /// Waits for a command that begins with this text, and leaves its reply to the test.
    pub async fn expect(&mut self, start: &str) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        while !self.serve_until(Some(start)).await {
            assert!(Instant::now() < deadline, "`{start}` was never sent");
        }
        self
    }

    /// Waits for a procedure's end. It may send only routine commands meanwhile.
    pub async fn finish<T>(&mut self, procedure: JoinHandle<T>) -> T {
        let deadline = Instant::now() + TIMEOUT;
        while !procedure.is_finished() {
            assert!(Instant::now() < deadline, "the procedure never ends");
            self.serve_until(None).await;
        }
        self.pass(Duration::ZERO).await;
        procedure.await.unwrap()
    }

    /// Lets time pass, with only routine commands.
    pub async fn pass(&mut self, time: Duration) -> &mut Self {
        let end = Instant::now() + time;
        self.serve_until(None).await;
        while Instant::now() < end || !self.output.is_empty() {
            self.serve_until(None).await;
        }
        self
    }

    /// Lets time pass while GDB reads no command.
    pub async fn stay_busy(&mut self, time: Duration) {
        self.deliver().await;
        sleep(time).await;
    }

    /// The latest command's token, to write its reply after other commands have come.
    pub fn token(&self) -> String {
        self.token.clone()
    }

    /// Writes any line of MI.
    pub fn write(&mut self, line: impl Into<String>) -> &mut Self {
        self.output.push(line.into());
        self
    }

    /// Answers the latest command, as with `^done`.
    pub fn reply(&mut self, result: &str) -> &mut Self {
        self.write(format!("{}{result}", self.token))
    }

    pub fn done(&mut self) -> &mut Self {
        self.reply("^done").write("(gdb) ")
    }

    pub fn error(&mut self, message: &str) -> &mut Self {
        self.reply(&format!(r#"^error,msg="{message}""#)).write("(gdb) ")
    }

    /// Answers a command that resumes one thread.
    pub fn running(&mut self, thread: u32) -> &mut Self {
        self.reply("^running").set_running(thread).write("(gdb) ")
    }

    /// Announces a thread as running. GDB does that for a new wave too.
    pub fn set_running(&mut self, thread: u32) -> &mut Self {
        self.thread(thread).running = true;
        self.write(format!(r#"*running,thread-id="{thread}""#))
    }

    /// Moves a thread with no report, as when another thread's stop catches it there.
    pub fn moved(&mut self, thread: u32, pc: u64) -> &mut Self {
        self.thread(thread).pc = pc;
        self
    }

    /// Reports a stop. In all-stop mode, that stops every thread.
    pub fn stopped(&mut self, thread: u32, pc: u64, reason: &str) -> &mut Self {
        *self.thread(thread) = FakeThread { pc, running: false };
        let stopped = match self.mode {
            Mode::AllStop => r#""all""#.into(),
            Mode::NonStop => format!(r#"["{thread}"]"#),
        };
        let lane = if thread == 1 { "" } else { r#",lane-id="0""# };
        let frame = frame(pc);
        self.stop_record(&format!(r#",{reason},{frame},thread-id="{thread}"{lane},stopped-threads={stopped}"#))
    }

    /// Writes `*stopped` with these fields, which may be none.
    pub fn stop_record(&mut self, fields: &str) -> &mut Self {
        if self.mode == Mode::AllStop {
            self.threads.values_mut().for_each(|thread| thread.running = false);
        }
        self.write(format!("*stopped{fields}"))
    }

    /// Reports a hit of the breakpoint that this thread has at `pc`. There must be one.
    pub fn hit(&mut self, thread: u32, pc: u64) -> &mut Self {
        let applies = |it: &FakeBreakpoint| it.enabled && it.address == pc && it.thread.is_none_or(|own| own == thread);
        let found = self.breakpoints.iter().find(|(_, breakpoint)| applies(breakpoint));
        let (number, _) = found.unwrap_or_else(|| panic!("no breakpoint stops thread {thread} at {pc:#x}"));
        self.stopped(thread, pc, &format!(r#"reason="breakpoint-hit",bkptno="{number}""#))
    }

    pub fn created(&mut self, thread: u32, pc: u64) -> &mut Self {
        self.threads.insert(thread, FakeThread { pc, running: false });
        self.write(format!(r#"=thread-created,id="{thread}",group-id="i1""#))
    }

    /// A thread ends, and takes its own breakpoints with it.
    pub fn exited(&mut self, thread: u32) -> &mut Self {
        self.threads.remove(&thread);
        self.breakpoints.retain(|_, breakpoint| breakpoint.thread != Some(thread));
        self.write(format!(r#"=thread-exited,id="{thread}",group-id="i1""#))
    }

    /// GDB crashes.
    pub async fn die(&mut self) {
        self.deliver().await;
        self.debugger.0.input.take();
        self.debugger.note(Note::DebuggerEnded { reason: "it crashed".into() });
        self.debugger.0.waiters.take();
    }

    /// The threads that run, as GDB knows it.
    pub fn running_threads(&self) -> Vec<u32> {
        self.threads.iter().filter(|(_, thread)| thread.running).map(|(&id, _)| id).collect()
    }

    /// The debugger is behind a launcher, so that its SIGINT arrives as input and no real process is signalled.
    fn new(mode: Mode, delivery: Delivery) -> Self {
        let live = LiveSession::open(tempfile::tempfile().unwrap(), SessionInfo::default()).unwrap();
        let (sender, input) = mpsc::unbounded_channel();
        let invocation = Invocation::new(Some("rocgdb"), Some("launcher"), false).unwrap();
        let debugger = Debugger::new(&live, &invocation, None, Some(sender), false);
        debugger.0.is_linked.set(true);
        let (commands, token, output, threads, breakpoints) = Default::default();
        let (locking, breakpoints_made) = ("off".into(), 0);
        Self {
            debugger,
            locking,
            mode,
            delivery,
            input,
            commands,
            token,
            output,
            threads,
            breakpoints,
            breakpoints_made,
        }
    }

    async fn launch(&mut self, pc: u64) {
        let debugger = self.debugger.clone();
        debugger.tell(Configure { non_stop: self.mode == Mode::NonStop });
        debugger.tell(DetectCapabilities);
        debugger.tell(InsertBreakpoint::at(LocationSpec::Address(Address(USER_BREAKPOINT))));
        debugger.note(Note::DebuggerReady);
        self.write(r#"=thread-group-started,id="i1",pid="77""#).created(1, HOST_PC).set_running(1);
        self.write(r#"=library-loaded,id="1",host-name="file:///k#offset=0&size=1",thread-group="i1",ranges=[{from="0x100",to="0x300"}]"#);
        self.pass(Duration::ZERO).await;
        for wave in 2..=4 {
            self.created(wave, pc).set_running(wave);
        }
        self.stopped(2, pc, STEPPED);
        if self.mode == Mode::NonStop {
            self.stopped(3, pc, STEPPED).stopped(4, pc, STEPPED).stopped(1, HOST_PC, NO_SIGNAL);
        }
        self.pass(Duration::ZERO).await;
        debugger.tell(debugger.target().list_threads());
        self.pass(Duration::ZERO).await;
        assert_eq!(debugger.target().focus.thread, Some(ThreadId(2)));
    }

    /// Whatever happened, nothing of a procedure is left in GDB, and the session agrees with GDB.
    async fn assert_tidy(&mut self) {
        self.pass(Duration::from_secs(10)).await;
        let target = self.debugger.target();
        assert!(!target.hides_stops(), "stops are still hidden");
        if target.has_ended() {
            return;
        }
        let breakpoints = self.breakpoints.iter().map(|(&number, it)| (number, it.enabled)).collect_vec();
        assert_eq!(breakpoints, [(1, true)], "only the user's breakpoint is left, and it is enabled");
        assert!(self.locking != "on" || !target.has_process(), "a `continue` would move one thread only");
        let ours = target.threads.iter().map(|thread| (thread.id.0, thread.running)).collect_vec();
        let theirs = self.threads.iter().map(|(&id, thread)| (id, thread.running)).collect_vec();
        assert_eq!(ours, theirs, "the session's threads, and whether they run, are GDB's");
    }

    /// Delivers the output so far, and answers the commands that follow, up to one that begins with `wanted`.
    async fn serve_until(&mut self, wanted: Option<&str>) -> bool {
        // What is sent now has crossed the output that is not delivered yet.
        sleep(Duration::from_millis(1)).await;
        self.read_commands();
        if self.commands.is_empty() {
            self.deliver().await;
            self.read_commands();
        }
        while let Some(line) = self.commands.pop_front() {
            let command = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
            self.token = line[..line.len() - command.len()].into();
            if wanted.is_some_and(|start| command.starts_with(start)) {
                return true;
            }
            let result = self.answer(command).unwrap_or_else(|| panic!("`{command}` is unexpected; wanted {wanted:?}"));
            self.reply(&result).write("(gdb) ");
        }
        false
    }

    /// On the paused clock, a sleep ends when every procedure has gone as far as it can.
    async fn deliver(&mut self) {
        let is_idle = self.output.is_empty();
        for line in std::mem::take(&mut self.output) {
            println!("  < {line:.200}");
            self.debugger.record(Event::Received(line.into()));
            if self.delivery == Delivery::LineByLine {
                sleep(Duration::from_millis(1)).await;
            }
        }
        sleep(Duration::from_millis(if is_idle { 20 } else { 1 })).await;
    }

    fn read_commands(&mut self) {
        while let Ok(bytes) = self.input.try_recv() {
            let text =
                if bytes == multiplex::INTERRUPT { SIGINT_TO_GDB.into() } else { String::from_utf8(bytes).unwrap() };
            // The other lines are the body of an `if` block.
            let is_command = |line: &&str| *line == SIGINT_TO_GDB || line.starts_with(|c: char| c.is_ascii_digit());
            for line in text.lines().filter(is_command) {
                println!("> {line:.200}");
                self.commands.push_back(line.into());
            }
        }
    }

    /// The result of a routine command.
    fn answer(&mut self, command: &str) -> Option<String> {
        let words = command.split(' ').collect_vec();
        let after = |option| words.iter().skip_while(|word| **word != option).nth(1);
        let number = |option| after(option).map(|word| word.parse::<u32>().unwrap());
        let address =
            |word: &str| u64::from_str_radix(word.trim_start_matches('*').trim_start_matches("0x"), 16).unwrap();
        let fields = match words[..] {
            ["-thread-info"] => format!(",threads=[{}]", self.threads.iter().map(thread_row).join(",")),
            ["-stack-list-frames", ..] => match self.threads.get(&number("--thread")?) {
                Some(FakeThread { pc, running: false }) => format!(",stack=[{}]", frame(*pc)),
                _ => return Some(r#"^error,msg="The thread runs, or has ended.""#.into()),
            },
            ["-data-disassemble", ..] => match after("-a") {
                Some(pc) => format!(",asm_insns=[{}]", listing(address(pc))),
                None => r#",asm_insns=[{offset="0"}]"#.into(),
            },
            ["-break-insert", .., place] => {
                let (address, thread) = (address(place), number("-p"));
                self.breakpoints_made += 1;
                self.breakpoints.insert(self.breakpoints_made, FakeBreakpoint { address, thread, enabled: true });
                format!(r#",bkpt={{number="{}",type="breakpoint",addr="{address:#x}"}}"#, self.breakpoints_made)
            }
            [change @ ("-break-delete" | "-break-enable" | "-break-disable"), ref numbers @ ..] => {
                for number in numbers.iter().map(|word| word.parse().unwrap()) {
                    let breakpoint = self.breakpoints.remove(&number).filter(|_| change != "-break-delete");
                    let enabled = change == "-break-enable";
                    self.breakpoints.extend(breakpoint.map(|it| (number, FakeBreakpoint { enabled, ..it })));
                }
                String::new()
            }
            ["-gdb-set", "scheduler-locking", value] => {
                self.locking = value.into();
                String::new()
            }
            ["-gdb-version"] => {
                self.write(r#"~"GNU gdb (scripted)\n""#);
                String::new()
            }
            ["-info-gdb-mi-command", "lane-info"] => r#",command={exists="true"}"#.into(),
            _ if command.starts_with("-exec-") || command.contains("kill -s") || command == SIGINT_TO_GDB => {
                return None;
            }
            _ => String::new(),
        };
        Some(format!("^done{fields}"))
    }

    fn thread(&mut self, id: u32) -> &mut FakeThread {
        self.threads.get_mut(&id).expect("the thread exists")
    }
}

fn frame(pc: u64) -> String {
    match CODE.iter().find(|(address, ..)| *address == pc) {
        Some((_, line, _)) => {
            format!(r#"frame={{level="0",addr="{pc:#x}",func="k",file="k.hip",line="{line}",arch="amdgcn:gfx942"}}"#)
        }
        None => format!(r#"frame={{level="0",addr="{pc:#x}",func="main",arch="i386:x86-64"}}"#),
    }
}

fn thread_row((&id, thread): (&u32, &FakeThread)) -> String {
    let name = match id {
        1 => "Thread 0x7f00 (LWP 77)".into(),
        _ => format!("AMDGPU Wave 1:1:1:{id} ({},0,0)/{}", (id - 2) / 2, id % 2),
    };
    let state = if thread.running { r#"state="running""#.into() } else { frame(thread.pc) + r#",state="stopped""# };
    format!(r#"{{id="{id}",target-id="{name}",{state}}}"#)
}

/// The kernel that holds `pc`.
fn listing(pc: u64) -> String {
    let rows = CODE.iter().filter(|(address, ..)| address >> 8 == pc >> 8).map(|(address, line, text)| {
        let instruction = format!(r#"{{address="{address:#x}",func-name="k",inst="{text}"}}"#);
        format!(r#"src_and_asm_line={{line="{line}",file="k.hip",line_asm_insn=[{instruction}]}}"#)
    });
    rows.format(",").to_string()
}
