//! Pairs GDB's results with the queries that they answer, and routes its console text.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;

use super::{Scrollback, Target};
use crate::journal::{MessageKind, Sent};
use crate::mi::{self, Record, Results, Stream};
use crate::protocol::{
    AnyAnswer, AnyQuery, AsyncRecord, ConsoleEvent, Fact, REPLY_MARK, Reply, Scope, answers_in_text,
};

/// A query is complete. `token` is that of its first command.
pub struct Answered {
    pub token: u64,
    /// It tells something, rather than confirming a command.
    pub is_fact: bool,
    pub answer: Fact<AnyAnswer>,
}

#[derive(Clone, Default)]
pub(super) struct PendingQueries {
    pending: VecDeque<PendingQuery>,
    /// Console text that goes with the next result.
    captured: Vec<u8>,
    /// Console text since the last hidden stop, and before it.
    held: Vec<u8>,
    pub held_at_stop: Vec<u8>,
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

    fn is_reading_block(&self) -> bool {
        self.oldest().is_some_and(|(command, _)| command.contains('\n'))
    }

    /// Whether GDB tells of a thread or a library. The tree shows those, and the MI log keeps the text.
    fn is_notice(&self, text: &[u8]) -> bool {
        const STARTS: [&str; 8] = [
            "[New Thread ",
            "[New LWP ",
            "[New AMDGPU ",
            "[Thread debugging using ",
            "Using host libthread_db ",
            "[Detaching after fork ",
            "[Detaching after vfork ",
            "Reading symbols from ",
        ];
        let text = text.trim_ascii();
        let is_exit = (text.starts_with(b"[Thread ") || text.starts_with(b"[AMDGPU ")) && text.ends_with(b" exited]");
        // It is also the reply to the user's own `thread N`.
        let is_switch =
            text.starts_with(b"[Switching to ") && !matches!(self.oldest_query(), Some(AnyQuery::Console(_)));
        let is_one_line = !text.contains(&b'\n');
        is_one_line
            && !self.is_capturing(MessageKind::Plain)
            && (is_exit || is_switch || STARTS.iter().any(|start| text.starts_with_str(start)))
    }

    /// Whether text of this kind belongs to the command that GDB will answer next.
    fn is_capturing(&self, message_kind: MessageKind) -> bool {
        self.pending.front().is_some_and(|pending| pending.sent.query.captures_output())
            && (message_kind == MessageKind::Log || self.oldest().is_some_and(|(command, _)| answers_in_text(command)))
    }
}

impl Target {
    pub(super) fn sent(&mut self, sent: &Sent, at: Duration) {
        if !sent.commands.is_empty() {
            self.pending.pending.push_back(PendingQuery {
                sent: Arc::new(sent.clone()),
                at,
                replies: Vec::new(),
                clock: 0,
            });
        }
        self.selection_is_focus &= !sent.query.disturbs_selection();
        self.apply_sent_query(&sent.query);
    }

    pub(super) fn receive(&mut self, line: &[u8], console: &mut Scrollback) -> Option<Answered> {
        match Record::parse(line) {
            Record::Result { token: Some(token), class, results } => {
                return self.result(token, class, results, console);
            }
            Record::Async { class, results } => match Results::parse(results) {
                Some(results) => self.asynchronous(AsyncRecord::read(class, results.root()), console),
                None => self.text(MessageKind::Log, &[line, b"\n"].concat(), console),
            },
            Record::Stream(stream, text) => match &mi::unescape(text)[..] {
                REPLY_MARK => self.release_captured(console),
                text if self.pending.is_reading_block() && without_prompts(text).is_empty() => {}
                text if self.pending.is_notice(text) => {
                    ConsoleEvent::read(&text.to_str_lossy()).into_iter().for_each(|it| self.apply_console_event(it))
                }
                text => {
                    self.text(if stream == Stream::Log { MessageKind::Log } else { MessageKind::Plain }, text, console)
                }
            },
            Record::Text(text) => {
                let glued =
                    self.pending.pending.front().and_then(|pending| mi::find_glued_result(text, pending.token()));
                let Some((before, record)) = glued.map(|start| text.split_at(start)) else {
                    self.text(MessageKind::Plain, &[text, b"\n"].concat(), console);
                    return None;
                };
                self.text(MessageKind::Plain, without_prompts(before), console);
                return self.receive(record, console);
            }
            Record::Prompt => self.expected.running = false,
            Record::Result { token: None, .. } => {}
        }
        None
    }

    fn asynchronous(&mut self, notice: Option<AsyncRecord>, console: &mut Scrollback) {
        let Some(notice) = notice else { return };
        if let AsyncRecord::Stopped(_) = notice {
            // GDB reports a stop between commands, so the text so far is the stop's, not a reply's.
            self.release_captured(console);
            self.pending.held_at_stop = std::mem::take(&mut self.pending.held);
        }
        self.apply_async_record(notice);
    }

    /// The text so far turns out to be no part of a reply.
    fn release_captured(&mut self, console: &mut Scrollback) {
        let text = std::mem::take(&mut self.pending.captured);
        self.show(MessageKind::Plain, &text, console);
    }

    fn text(&mut self, message_kind: MessageKind, text: &[u8], console: &mut Scrollback) {
        for piece in text.lines_with_terminator() {
            let room = 1024usize.saturating_sub(self.pending.line.len());
            self.pending.line.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.pending.line);
                let line = line.to_str_lossy();
                self.breakpoint_history.read_console_line(&line);
                ConsoleEvent::read(&line).into_iter().for_each(|event| self.apply_console_event(event));
            }
        }
        if self.pending.is_capturing(message_kind) {
            self.pending.captured.extend(text);
        } else {
            self.show(message_kind, text, console);
        }
    }

    fn show(&mut self, message_kind: MessageKind, text: &[u8], console: &mut Scrollback) {
        if self.hides_stops() {
            self.pending.held.extend(text);
        } else {
            console.write(message_kind, text);
        }
    }

    fn result(&mut self, token: u64, class: &[u8], results: &[u8], console: &mut Scrollback) -> Option<Answered> {
        let failed = class == b"error";
        if failed {
            self.last_error = Results::parse(results).map(|results| results.get("msg").text().into());
        }
        self.expected.running = class == b"running";
        let Some(index) = self.pending.pending.iter().position(|pending| pending.token() == token) else {
            if failed && self.pending.resumed.take_if(|resumed| *resumed == token).is_some() {
                self.resume_failed(self.last_error.as_deref().unwrap_or_default().into(), console);
            }
            return None;
        };
        if class == b"running" {
            self.pending.resumed = Some(token);
        }
        self.pending.line.clear();
        let output = std::mem::take(&mut self.pending.captured);
        let pending = &mut self.pending.pending[index];
        if pending.replies.is_empty() {
            pending.clock = self.ticks.now;
        }
        pending.replies.push(Arc::new(RawReply { failed, results: results.into(), output }));
        if pending.replies.len() < pending.sent.commands.len() {
            return None;
        }

        let PendingQuery { sent, replies, clock, .. } = self.pending.pending.remove(index)?;
        let answer = sent.query.read(&replies.iter().map(|reply| reply.parse()).collect::<Vec<_>>());
        drop(replies);
        self.apply_answer(&sent.query, &answer, clock);
        Some(Answered { token: sent.token, is_fact: !matches!(sent.query.scope(), Scope::Once | Scope::Write), answer })
    }
}

/// GDB prompts for each line of a block: as in `~" >"`, or in GDB 18 `>>6^done`.
fn without_prompts(text: &[u8]) -> &[u8] {
    text.trim_end_with(|character| matches!(character, '>' | ' '))
}

impl RawReply {
    fn parse(&self) -> Reply<'_> {
        const UNREADABLE: &[u8] = br#",msg="GDB's reply is not valid MI, or is past the limit of size or nesting""#;
        let (failed, results) = Results::parse(&self.results)
            .map_or_else(|| (true, Results::parse(UNREADABLE)), |results| (self.failed, Some(results)));
        Reply { failed, results: results.unwrap_or_else(Results::empty), output: &self.output }
    }
}
