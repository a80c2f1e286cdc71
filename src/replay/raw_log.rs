//! Turns another tool's GDB/MI log into a recording. Each reply is given the query that its shape implies.

use std::time::Duration;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use crate::journal::{DebuggerId, Encoder, Entry, Event, MessageKind, Mode, Note, Sent, SessionInfo};
use crate::mi::{Record, Results, Value};
use crate::protocol::*;

/// A log has no times, so its entries are spaced evenly for playback.
const TICK: Duration = Duration::from_millis(10);
/// What front ends write before the lines that they log.
const MARKERS: [&str; 6] = ["->", "<-", "[MI]", ">>>", "<<<", "GDB:"];

/// It takes the log, so that its memory is free before the recording is folded.
pub fn convert(log: Vec<u8>) -> Result<Vec<u8>> {
    let mut converter = Converter {
        encoder: Encoder::new(Vec::new())?,
        at: Duration::ZERO,
        commands: Vec::new(),
        thread: None,
        records: 0,
        broken: 0,
    };
    converter.push(Note::Opened(SessionInfo { mode: Mode::Log, ..SessionInfo::default() }).into())?;
    converter.push(Note::DebuggerReady.into())?;
    // MI escapes a carriage return, so a bare one ends a line.
    for line in log.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&log).lines().flat_map(|line| line.split_str("\r")) {
        converter.line(unmarked(line))?;
    }
    ensure!(converter.records > 0, "it is neither a wavebreak recording nor a GDB/MI log");
    if converter.broken > 0 {
        converter.push(
            Note::Warning(format!("{} records of this log are not valid MI, and were skipped", converter.broken))
                .into(),
        )?;
    }
    converter.push(Note::Closed.into())?;
    Ok(converter.encoder.finish()?)
}

struct Converter {
    encoder: Encoder<Vec<u8>>,
    at: Duration,
    /// Commands not yet answered, if the log has them.
    commands: Vec<(Option<u64>, String)>,
    /// GDB's selected thread, as far as the log tells.
    thread: Option<ThreadId>,
    records: usize,
    /// Records that begin as MI and do not end so.
    broken: usize,
}

impl Converter {
    fn line(&mut self, line: &[u8]) -> Result<()> {
        let record = Record::parse(line);
        self.broken += usize::from(match record {
            Record::Result { results, .. } | Record::Async { results, .. } => Results::parse(results).is_none(),
            Record::Text(text) => text.starts_with(b"~\"") || text.starts_with(b"&\""),
            Record::Stream(..) | Record::Prompt => false,
        });
        match record {
            Record::Result { token, class, results } => return self.result(token, class, results),
            Record::Async { class, results } => {
                self.records += 1;
                match Results::parse(results).and_then(|results| AsyncRecord::read(class, results.root())) {
                    Some(AsyncRecord::Stopped(stop)) => self.thread = stop.thread,
                    Some(AsyncRecord::Selected(context)) => self.thread = Some(context.thread),
                    _ => {}
                }
            }
            Record::Text(text) if text.trim_ascii().is_empty() => return Ok(()),
            Record::Text(text) => {
                if let Some(command) = command(text) {
                    self.push(Note::Typed(command.1.clone()).into())?;
                    self.commands.drain(..self.commands.len().saturating_sub(1000));
                    self.commands.push(command);
                    return Ok(());
                }
            }
            Record::Stream(..) | Record::Prompt => {}
        }
        self.push(Event::Received(line.into()))
    }

    fn result(&mut self, token: Option<u64>, class: &[u8], text: &[u8]) -> Result<()> {
        self.records += 1;
        let command = self
            .commands
            .iter()
            .position(|(sent, _)| *sent == token)
            .map(|index| self.commands.remove(index).1)
            .unwrap_or_default();
        let results = Results::parse(text).unwrap_or_else(Results::empty);
        self.thread = results.get("new-thread-id").parse().or(self.thread);
        let query = self.implied_query(results.root(), &command).filter(|_| class == b"done");
        // A resume keeps its token, because an `^error` can still follow its `^running`.
        let resume = || Console { lines: vec![command.clone()], read_only: true }.into();
        let (query, token) = (query.or((class == b"running").then(resume)), token.unwrap_or(0));
        if let Some(query) = query {
            self.push(Event::Sent(Sent { token, query, commands: vec![command] }))?;
        }
        self.push(Event::Received([token.to_string().as_bytes(), b"^", class, text].concat()))?;
        if class == b"error" {
            self.push(Note::Message(MessageKind::Error, results.get("msg").text()).into())?;
        }
        Ok(())
    }

    fn implied_query(&self, results: Value, command: &str) -> Option<AnyQuery> {
        let named = command.split_once("--thread ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let ids = || command.split(' ').filter_map(|word| word.parse().ok()).collect();
        let changes = [
            ("-break-delete ", Change::Delete),
            ("-break-disable ", Change::Disable),
            ("-break-enable ", Change::Enable),
        ];
        if let Some((_, change)) = changes.into_iter().find(|(name, _)| command.starts_with(name)) {
            return Some(ChangeBreakpoints { ids: ids(), change }.into());
        }
        Some(match results.items().next()?.name() {
            b"threads" => ListThreads { frame_arguments: String::new() }.into(),
            b"bkpt" => InsertBreakpoint::at(LocationSpec::Location(String::new())).into(),
            b"BreakpointTable" => ListBreakpoints.into(),
            // Without its command, a stack could be any thread's.
            b"stack"
                if command.starts_with("-stack-list-frames")
                    && results.get("stack").get("frame").get("level").is("0") =>
            {
                Backtrace { thread: named.or(self.thread)? }.into()
            }
            _ => return None,
        })
    }

    fn push(&mut self, event: Event) -> Result<()> {
        self.at += TICK;
        Ok(self.encoder.push(&Entry { at: self.at, debugger: DebuggerId::default(), event })?)
    }
}

/// Drops what another tool wrote before a record or a command.
fn unmarked(line: &[u8]) -> &[u8] {
    let is_mi = |text: &[u8]| !matches!(Record::parse(text), Record::Text(_)) || command(text).is_some();
    let head = &line[..line.len().min(64)];
    let mut rests =
        MARKERS.iter().filter_map(|marker| Some(line[head.find(marker)? + marker.len()..].trim_ascii_start()));
    if is_mi(line) { line } else { rests.find(|rest| is_mi(rest)).unwrap_or(line) }
}

/// `12-exec-run`, as its token and its text.
fn command(line: &[u8]) -> Option<(Option<u64>, String)> {
    let (token, text) = line.split_at(line.find_not_byteset("0123456789")?);
    let name = text.strip_prefix(b"-")?.split_str(" ").next()?;
    let is_command =
        name.first()?.is_ascii_lowercase() && name.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'-');
    is_command.then(|| (token.to_str().ok().and_then(|token| token.parse().ok()), text.to_str_lossy().into()))
}
