//! What every typed command has in common: how it is sent, how its reply is read, and how long that holds.

use std::fmt;
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{AnyQuery, Lane, ThreadId};
use crate::mi::{self, Results};

/// A command, or a few that are sent together and answered as one.
///
/// Recordings store queries by their names and fields, so neither may change, and `read` must keep
/// accepting what earlier releases asked for.
pub trait Query: Clone + Into<AnyQuery> {
    type Answer: Send + Sync + 'static;

    /// MI commands without tokens. Users' text goes through [`mi::quote`].
    fn commands(&self, can: &Capabilities) -> Vec<String>;

    /// Gets one reply for each command.
    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer>;

    fn scope(&self) -> Scope {
        Scope::Once
    }

    /// Whether GDB's console text belongs to the reply. If not, the user sees it.
    fn captures_output(&self) -> bool {
        self.scope() != Scope::Once
    }

    /// Whether this moves GDB's current inferior, or a wave's current lane, away from the focus.
    fn disturbs_selection(&self) -> bool {
        false
    }
}

/// For how long an answer stays true.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// A command: nothing is kept.
    Once,
    /// A command that changes registers or memory, and so outdates other answers.
    Write,
    /// Until this thread runs: its registers and stack.
    Thread(ThreadId),
    /// Until anything runs or stops: memory and variables, as seen from this thread if one is named.
    Stop(Option<ThreadId>),
    /// Until a thread appears or ends.
    ThreadList,
    /// Until code loads or unloads, a process starts or ends, or a setting changes.
    Process,
    /// Until a process starts or ends.
    Run,
}

/// A value, or the reason why it is not known.
pub type Fact<T> = Result<T, Unavailable>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unavailable {
    #[error("asking the debugger…")]
    Pending,
    #[error("running")]
    Running,
    /// GDB's own message, or ours about its reply.
    #[error("{0}")]
    Refused(Arc<str>),
    #[error("not in this recording")]
    NotRecorded,
    #[error("the debugger has ended")]
    Ended,
}

impl Unavailable {
    pub fn because(reason: impl fmt::Display) -> Self {
        Self::Refused(reason.to_string().into())
    }
}

/// What this debugger can do, found by trying its commands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capabilities {
    /// Waves appear as threads: ROCgdb, or upstream GDB built with AMD's library.
    pub gpu: bool,
    /// `--lane`, `-lane-info` and address spaces.
    pub lanes: bool,
    /// Agents, queues and dispatches can be listed.
    pub topology: bool,
    pub hip_errors: bool,
}

/// The thread, frame and lane in which an expression is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Context {
    pub thread: ThreadId,
    pub frame: u32,
    pub lane: Option<Lane>,
}

impl Context {
    pub fn of(thread: ThreadId) -> Self {
        Self { thread, frame: 0, lane: None }
    }

    pub fn options(&self, can: &Capabilities) -> String {
        format!("--thread {}{} --frame {}", self.thread, lane_option(self.lane, can), self.frame)
    }
}

pub fn lane_option(lane: Option<Lane>, can: &Capabilities) -> String {
    lane.filter(|_| can.lanes).map(|lane| format!(" --lane {lane}")).unwrap_or_default()
}

/// The MI command that runs a console command. `options` are MI's, such as `--thread 3`.
pub fn console(options: &str, command: impl AsRef<[u8]>) -> String {
    let space = if options.is_empty() { "" } else { " " };
    format!("-interpreter-exec {options}{space}console {}", mi::quote(command))
}

/// GDB prints this before each console command whose text is a reply. It may have printed other text since we sent
/// the command, from a breakpoint's commands or a `dprintf`, and nothing else tells the two apart.
pub const REPLY_MARK: &[u8] = b"\x1e";
const ECHO_MARK: &str = r#""echo \\36" "#;

/// Makes a console command print [`REPLY_MARK`] first.
pub(super) fn with_reply_mark(command: String) -> String {
    if is_console(&command) { command.replacen(" console ", &format!(" console {ECHO_MARK}"), 1) } else { command }
}

/// A command as the user would know it.
pub fn without_wrapping(command: &str) -> &str {
    command.trim_start_matches("-interpreter-exec console ").trim_start_matches(ECHO_MARK)
}

/// Whether the command's answer is console text. That of any other is in its result.
pub fn answers_in_text(command: &str) -> bool {
    is_console(command) || command == "-gdb-version"
}

fn is_console(command: &str) -> bool {
    command.starts_with("-interpreter-exec ")
}

/// One word for a POSIX shell, whatever bytes it holds.
pub fn shell_word(text: impl AsRef<[u8]>) -> Vec<u8> {
    [b"'", &text.as_ref().replace("'", r"'\''")[..], b"'"].concat()
}

/// The console command that runs a POSIX script on GDB's machine, whichever shell the user has.
/// With `exec`, the script's parent is GDB even if that shell is dash, which would fork.
pub fn posix_shell(script: impl AsRef<[u8]>) -> Vec<u8> {
    [b"shell exec sh -c ", &shell_word([b"exec </dev/null; ", script.as_ref()].concat())[..]].concat()
}

/// The console command that runs a program of ours, out of sight of the user's own Python names.
pub fn python(program: &str) -> String {
    // A JSON string is a Python one.
    format!("python exec({}, {{}})", serde_json::Value::from(program))
}

pub struct Reply<'a> {
    pub failed: bool,
    pub results: Results<'a>,
    /// The console text before the result, if the query captures it.
    pub output: &'a [u8],
}

impl Reply<'_> {
    /// The reply, unless it is GDB's refusal.
    pub fn ok(&self) -> Fact<&Self> {
        if self.failed { Err(Unavailable::because(self.get("msg").text())) } else { Ok(self) }
    }

    pub fn get(&self, name: &str) -> mi::Value<'_> {
        self.results.get(name)
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        self.output.to_str_lossy()
    }
}

/// The reply to command `index`, unless GDB refused it.
pub fn nth<'a, 'b>(replies: &'a [Reply<'b>], index: usize) -> Fact<&'a Reply<'b>> {
    replies.get(index).ok_or(Unavailable::NotRecorded)?.ok()
}

pub fn all_done(replies: &[Reply]) -> Fact<()> {
    replies.iter().try_for_each(|reply| reply.ok().map(drop))
}

/// Declares the types of queries, with the traits that make them keys and journal entries.
macro_rules! queries {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)] $item)*
    };
}
pub(crate) use queries;
