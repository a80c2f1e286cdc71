//! Pairs GDB's results with the queries that they answer, and keeps the console text that is part of a reply.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bstr::ByteSlice;

use crate::journal::{MessageKind, Sent};
use crate::mi::Results;
use crate::protocol::{AnyAnswer, AnyQuery, Fact, Reply, Scope, answers_in_text};

const SWITCHING: &str = "[Switching to ";

/// An answer that is read from GDB's replies when it is first used. A replay passes over most of its stops unseen.
pub type LazyAnswer = Arc<LazyLock<Fact<AnyAnswer>, Box<dyn FnOnce() -> Fact<AnyAnswer> + Send>>>;

pub(super) fn lazy(read: impl FnOnce() -> Fact<AnyAnswer> + Send + 'static) -> LazyAnswer {
    Arc::new(LazyLock::new(Box::new(read)))
}

/// A query is complete. `token` is that of its first command.
pub struct Answered {
    pub token: u64,
    /// It tells something, rather than confirming a command.
    pub is_fact: bool,
    pub answer: LazyAnswer,
}

#[derive(Clone, Default)]
pub(super) struct PendingQueries {
    pending: VecDeque<PendingQuery>,
    /// How many of them are commands, and not questions for a fact.
    commands: usize,
    /// Console text that goes with the next result.
    captured: Vec<u8>,
    /// The console's unfinished line, to look for remarks in.
    line: Vec<u8>,
    /// The last token answered with `^running`. An `^error` can still follow it.
    resumed: Option<u64>,
}

#[derive(Clone)]
struct PendingQuery {
    sent: Arc<Sent>,
    at: Duration,
    replies: Vec<Arc<RawReply>>,
    /// The clock at the first reply: the answer is no newer than that.
    clock: u64,
}

/// A query whose last command has had its result. It began to be answered at the tick `clock`.
pub(super) struct Completed {
    pub sent: Arc<Sent>,
    pub answer: LazyAnswer,
    pub clock: u64,
}

struct RawReply {
    failed: bool,
    results: Vec<u8>,
    output: Vec<u8>,
}

impl PendingQuery {
    fn token(&self) -> u64 {
        self.sent.token.wrapping_add(self.replies.len() as u64)
    }
}

impl PendingQueries {
    pub fn push(&mut self, sent: &Sent, at: Duration) {
        if !sent.commands.is_empty() {
            self.commands += usize::from(is_command(&sent.query));
            self.pending.push_back(PendingQuery { sent: Arc::new(sent.clone()), at, replies: Vec::new(), clock: 0 });
        }
    }

    /// Files a result under its command. `now` is the target's tick.
    pub fn complete(&mut self, token: u64, class: &[u8], results: &[u8], now: u64) -> Option<Completed> {
        let index = self.pending.iter().position(|pending| pending.token() == token)?;
        if class == b"running" {
            self.resumed = Some(token);
        }
        self.line.clear();
        let (output, pending) = (std::mem::take(&mut self.captured), &mut self.pending[index]);
        if pending.replies.is_empty() {
            pending.clock = now;
        }
        pending.replies.push(Arc::new(RawReply { failed: class == b"error", results: results.into(), output }));
        if pending.replies.len() < pending.sent.commands.len() {
            return None;
        }
        let PendingQuery { sent, replies, clock, .. } = self.pending.remove(index)?;
        self.commands -= usize::from(is_command(&sent.query));
        let asked = sent.clone();
        let answer = lazy(move || asked.query.read(&replies.iter().map(|reply| reply.parse()).collect::<Vec<_>>()));
        Some(Completed { sent, answer, clock })
    }

    /// Whether this token was answered with `^running` already. It says so once.
    pub fn take_resumed(&mut self, token: u64) -> bool {
        self.resumed.take_if(|resumed| *resumed == token).is_some()
    }

    pub fn next_token(&self) -> Option<u64> {
        self.pending.front().map(PendingQuery::token)
    }

    pub fn capture(&mut self, text: &[u8]) {
        self.captured.extend(text);
    }

    pub fn take_captured(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.captured)
    }

    /// Adds a piece of console text that has at most one line's end. Gives the start of the line, if that ends it.
    pub fn finish_line(&mut self, piece: &[u8]) -> Option<Vec<u8>> {
        self.line.extend(piece.iter().take(1024usize.saturating_sub(self.line.len())));
        piece.ends_with(b"\n").then(|| std::mem::take(&mut self.line))
    }

    pub fn oldest(&self) -> Option<(&str, Duration)> {
        let pending = self.pending.front()?;
        Some((pending.sent.commands.get(pending.replies.len())?, pending.at))
    }

    pub fn oldest_query(&self) -> Option<&AnyQuery> {
        self.pending.front().map(|pending| &pending.sent.query)
    }

    pub fn awaits(&self, is_it: impl Fn(&AnyQuery) -> bool) -> bool {
        self.pending.iter().any(|pending| is_it(&pending.sent.query))
    }

    pub fn awaits_command(&self) -> bool {
        self.commands > 0
    }

    pub fn is_reading_block(&self) -> bool {
        self.oldest().is_some_and(|(command, _)| command.contains('\n'))
    }

    /// Whether this is a notice, and cannot be part of a reply.
    pub fn is_stray_notice(&self, text: &[u8]) -> bool {
        // That is also the reply to the user's own `thread N`.
        let may_be_asked_for = text.trim_ascii().starts_with(SWITCHING.as_bytes())
            && matches!(self.oldest_query(), Some(AnyQuery::Console(_)));
        is_notice(text) && !may_be_asked_for && !self.is_capturing(MessageKind::Plain)
    }

    /// Whether text of this kind belongs to the command that GDB will answer next.
    pub fn is_capturing(&self, message_kind: MessageKind) -> bool {
        self.pending.front().is_some_and(|pending| pending.sent.query.captures_output())
            && (message_kind == MessageKind::Log || self.oldest().is_some_and(|(command, _)| answers_in_text(command)))
    }
}

/// Whether GDB tells of a thread or a library. The tree shows those, and the MI log keeps the text.
pub(super) fn is_notice(text: &[u8]) -> bool {
    const STARTS: [&str; 9] = [
        "[New Thread ",
        "[New LWP ",
        "[New AMDGPU ",
        "[Thread debugging using ",
        "Using host libthread_db ",
        "[Detaching after fork ",
        "[Detaching after vfork ",
        "Reading symbols from ",
        SWITCHING,
    ];
    let text = text.trim_ascii();
    let is_exit = (text.starts_with(b"[Thread ") || text.starts_with(b"[AMDGPU ")) && text.ends_with(b" exited]");
    !text.contains(&b'\n') && (is_exit || STARTS.iter().any(|start| text.starts_with_str(start)))
}

pub(super) fn is_command(query: &AnyQuery) -> bool {
    matches!(query.scope(), Scope::Once | Scope::Write)
}

impl RawReply {
    fn parse(&self) -> Reply<'_> {
        const UNREADABLE: &[u8] = br#",msg="GDB's reply is not valid MI, or is past the limit of size or nesting""#;
        let (failed, results) = Results::parse(&self.results)
            .map_or_else(|| (true, Results::parse(UNREADABLE)), |results| (self.failed, Some(results)));
        Reply { failed, results: results.unwrap_or_else(Results::empty), output: &self.output }
    }
}
