//! Sends each line from GDB on: a result to its query, an event to the model, and text to a reply or the console.

use std::time::Duration;

use bstr::ByteSlice;

use super::pending_queries::{Completed, is_command, is_notice};
use super::{Answered, Scrollback, Target};
use crate::journal::{MessageKind, Sent};
use crate::mi::{self, Record, Results, Stream};
use crate::protocol::{AsyncRecord, ConsoleEvent, REPLY_MARK, StopReason};

impl Target {
    pub(super) fn sent(&mut self, sent: &Sent, at: Duration) {
        self.pending.push(sent, at);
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
                text if self.pending.is_stray_notice(text) => {
                    ConsoleEvent::read(&text.to_str_lossy()).into_iter().for_each(|it| self.apply_console_event(it))
                }
                text => {
                    self.text(if stream == Stream::Log { MessageKind::Log } else { MessageKind::Plain }, text, console)
                }
            },
            Record::Text(text) => {
                let glued = self.pending.next_token().and_then(|token| mi::find_glued_result(text, token));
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
        if let AsyncRecord::Stopped(stop) = &notice {
            // GDB reports a stop between commands, so the text so far is the stop's, not a reply's.
            self.release_captured(console);
            if let Some(text) = self.checks.text_of_stop.take().filter(|_| stop.reason != StopReason::Check) {
                console.write(MessageKind::Plain, &text);
            }
            self.hiding.close_text();
        }
        self.apply_async_record(notice);
    }

    /// The text so far turns out to be no part of a reply.
    fn release_captured(&mut self, console: &mut Scrollback) {
        let text = self.pending.take_captured();
        let text = bstr::concat(text.lines_with_terminator().filter(|line| !is_notice(line)));
        self.show(MessageKind::Plain, &text, console);
    }

    fn text(&mut self, message_kind: MessageKind, text: &[u8], console: &mut Scrollback) {
        for piece in text.lines_with_terminator() {
            if let Some(line) = self.pending.finish_line(piece) {
                let line = line.to_str_lossy();
                self.breakpoint_history.read_console_line(&line);
                ConsoleEvent::read(&line).into_iter().for_each(|event| self.apply_console_event(event));
            }
        }
        if self.pending.is_capturing(message_kind) {
            self.pending.capture(text);
        } else {
            self.show(message_kind, text, console);
        }
    }

    fn show(&mut self, message_kind: MessageKind, text: &[u8], console: &mut Scrollback) {
        let announces_stop = || text.starts_with(b"\nThread ") || text.starts_with(b"\nProgram ");
        if self.hides_stops() {
            self.hiding.hold_text(text);
        } else if let Some(held) = &mut self.checks.text_of_stop {
            held.extend(text);
        } else if !self.checks.settings.kinds.is_empty() && announces_stop() && self.threads.running() > 0 {
            self.checks.text_of_stop = Some(text.into());
        } else {
            console.write(message_kind, text);
        }
    }

    fn result(&mut self, token: u64, class: &[u8], results: &[u8], console: &mut Scrollback) -> Option<Answered> {
        let failed = class == b"error";
        self.checks.text_of_stop.take().inspect(|text| console.write(MessageKind::Plain, text));
        if failed {
            self.last_error = Results::parse(results).map(|results| results.get("msg").text().into());
        }
        self.expected.running = class == b"running";
        if failed && self.pending.take_resumed(token) {
            self.resume_failed(self.last_error.as_deref().unwrap_or_default().into(), console);
            return None;
        }
        let Completed { sent, answer, clock } = self.pending.complete(token, class, results, self.ticks.now)?;
        self.apply_answer(&sent.query, &answer, clock);
        Some(Answered { token: sent.token, is_fact: !is_command(&sent.query), answer })
    }
}

/// GDB prompts for each line of a block: as in `~" >"`, or in GDB 18 `>>6^done`.
fn without_prompts(text: &[u8]) -> &[u8] {
    text.trim_end_with(|character| matches!(character, '>' | ' '))
}
