//! A report as one page of text: the verdict, the source, the instruction, the waves and what to try next.

use itertools::Itertools;

use super::failed_calls::FailedCallReport;
use super::fault::{FaultReport, MAX_FAULTS, NamedValues};
use super::hang::activity_word;
use super::{Explanation, GroupReport, Label, Outcome, Report, Sentence, Topic, by_topic, host_call, launches, words};
use crate::diagnosis::Certainty;
use crate::diagnosis::hang::Activity;
use crate::protocol::{CodePlace, Dim3, LaneSet, OsText};
use crate::session::Lookup;

const WIDTH: usize = 100;
const MAX_LINES: usize = 52;
const MAX_GROUPS: usize = 6;
pub const MAX_FINDINGS: usize = 6;
const MAX_UNSEEN: usize = 6;
const MAX_OTHER_FAULTS: usize = 3;
const MAX_SENTENCES: usize = 5;
const MAX_VALUE_LINES: usize = 3;
const MAX_FAILED_CALLS: usize = 3;
const MAX_PYTHON_FRAMES: usize = 5;
const CONTEXT: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Emphasis {
    Plain,
    Verdict,
    Heading,
    Highlight,
    Faint,
}

#[derive(Default)]
pub struct TextPage(pub Vec<(Emphasis, String)>);

/// One line with no address in it.
pub fn headline(report: &Report) -> String {
    let of_verdict = (report.faults.first().map(|fault| &fault.text.headline))
        .or(report.crash.as_ref().map(|crash| &crash.text.headline))
        .or(report.hang.as_ref().map(|hang| &hang.text.headline))
        .or(report.hip_error.as_ref().map(|error| &error.text.headline));
    of_verdict.cloned().unwrap_or_else(|| {
        match (&report.signal, report.exit_code, report.groups.first(), &report.host) {
            (Some(signal), ..) => format!("Killed by {signal}"),
            (_, Some(code), ..) => format!("Exited with code {code}"),
            (_, _, Some(group), _) => format!("Stopped with waves in {}", named(&group.place)),
            (_, _, _, Some(host)) => format!("Stopped while the host {}", host.predicate(false)),
            _ if report.outcome == Outcome::Exited => "Ended with no exit code".into(),
            _ => "Stopped".into(),
        }
    })
}

/// `notes` are lines about the run as a whole, which close the page.
pub fn page(lookup: &Lookup, report: &Report, notes: &[String]) -> TextPage {
    let (mut page, lookup) = (TextPage::default(), &lookup.of(report.debugger));
    page.wrap(Emphasis::Verdict, "✖ ", &headline(report));
    if let Some(process) = &lookup.target.process {
        page.wrap(Emphasis::Plain, "  ", &format!("In {}.", process.full_name()));
    }
    report.unseen.iter().take(MAX_UNSEEN).for_each(|unseen| page.wrap(Emphasis::Highlight, "⚠ ", unseen));
    if let Some(fault) = report.faults.first() {
        let host = report.host_call.as_ref().filter(|_| report.host.is_none());
        let mut text = fault.text.clone();
        text.sentences.extend(host.map(|call| Topic::Host.sentence(&call.sentence)));
        page.explanation(&text, Some(&fault.how_sure()));
        page.fault(lookup, fault);
        page.values(fault);
    } else if let Some(crash) = &report.crash {
        page.explanation(&crash.text, None);
        if let Some(place) = &crash.place {
            page.source(lookup, &place.file, place.line);
        }
        if !crash.is_gpu_error {
            page.heading("Stack");
            page.stack(&crash.stack);
        }
    } else if let Some(error) = report.hip_error.as_ref().filter(|_| report.hang.is_none()) {
        page.explanation(&error.text, None);
        if let Some(place) = &error.place {
            page.source(lookup, &place.file, place.line);
        }
    } else {
        if let Some(hang) = &report.hang {
            page.explanation(&hang.text, Some(&hang.evidence));
        } else {
            let host =
                report.host.iter().map(|host| Topic::Host.sentence(host_call::sentence(&host.call, &host.place)));
            page.sentences(&host.collect_vec());
        }
        let is_likely_cause =
            |group: &&GroupReport| matches!(group.activity, Some(Activity::Spinning | Activity::Stuck));
        let group = report.groups.iter().find(is_likely_cause).or(report.groups.first());
        if let Some(place) = group.map(|group| &group.place).or_else(|| report.host.as_ref()?.place.as_ref()) {
            page.source(lookup, &place.file, place.line);
        }
    }
    page.failed_calls(&report.failed_calls);
    if report.faults.len() > 1 {
        let beyond = if report.faults.len() == MAX_FAULTS { " or more" } else { "" };
        page.heading(&format!("Other faults ({}{beyond})", report.faults.len() - 1));
        for fault in report.faults.iter().skip(1).take(MAX_OTHER_FAULTS) {
            page.line(Emphasis::Plain, &format!("  {:>6}  {}", fault.waves, fault.text.headline));
        }
    }
    page.groups(report);
    page.python_stack(report);
    // A kernel that never ran is a common cause of a later fault or hang.
    if let Some(error) = report.hip_error.as_ref().filter(|error| error.text.headline != headline(report)) {
        page.wrap(Emphasis::Highlight, "  ", &format!("Earlier: {}.", error.text.headline));
    }
    let job = TextPage::of_job(report);
    page.0.truncate(MAX_LINES - job.0.len());
    page.0.extend(job.0);
    page.line(Emphasis::Plain, "");
    // Not wrapped, so that a command can be copied.
    page.0.extend(notes.iter().take(6).map(|note| (Emphasis::Faint, printable(note))));
    page
}

impl TextPage {
    pub fn plain(&self) -> String {
        self.0.iter().map(|(_, line)| format!("{line}\n")).collect()
    }

    /// What became of each process. One process alone needs no list, unless the rest of the page is not about it.
    fn of_job(report: &Report) -> Self {
        let mut page = Self::default();
        if report.findings.iter().any(|finding| finding.debuggers != [report.debugger]) {
            page.heading(&format!("Processes ({})", report.processes.len()));
            for finding in report.findings.iter().take(MAX_FINDINGS) {
                page.wrap(Emphasis::Plain, "  ", &finding.line());
            }
            if let Some(rest @ [_, ..]) = report.findings.get(MAX_FINDINGS..) {
                let count: usize = rest.iter().map(|finding| finding.count).sum();
                page.line(Emphasis::Faint, &format!("  and {count} more"));
            }
        }
        page
    }

    fn fault(&mut self, lookup: &Lookup, fault: &FaultReport) {
        if fault.waves == 0 {
            // A check has found it after the kernel's end.
            let launched = fault.launch.as_ref().map(|it| (&it.launch.file, it.launch.line));
            let allocated = fault.buffer.as_ref().and_then(|it| it.allocated_at.as_ref()).map(|it| (&it.file, it.line));
            return launched.or(allocated).into_iter().for_each(|(file, line)| self.source(lookup, file, line));
        }
        if let Some(first) = fault.instructions.first() {
            self.source(lookup, &first.file, first.line);
        }
        self.heading(&format!("Instruction ({})", words::certainty(fault.certainty)));
        for instruction in fault.instructions.iter().take(4) {
            let mark = if fault.certainty == Certainty::Exact { '✖' } else { '?' };
            let line = instruction.line.map(|line| format!("  (line {line})")).unwrap_or_default();
            self.line(Emphasis::Highlight, &format!("  {mark} {}  {}{line}", instruction.address, instruction.text));
        }
        let wave = fault.wave.as_deref().unwrap_or("(?,?,?)/?");
        self.heading(&match fault.lanes {
            Some(lanes) => format!("Wave {wave}, {}", words::shortened(&lanes.named())),
            None => format!("Wave {wave}, lanes unknown"),
        });
        if let (Some(bad), Some(active), Some(size)) = (fault.lanes, fault.active_lanes, fault.wave_size) {
            self.line(Emphasis::Plain, &format!("  {}", strip(bad, active, size)));
        }
        if let Some(address) = fault.address {
            let access = fault.access.zip(fault.bytes).map(|(kind, bytes)| format!(", {bytes}-byte {kind}"));
            self.line(Emphasis::Plain, &format!("  address {address}{}", access.unwrap_or_default()));
        }
    }

    fn values(&mut self, fault: &FaultReport) {
        let size = |[x, y, z]: [u32; 3]| Dim3 { x, y, z };
        let chevrons = fault.grid.zip(fault.block).map(|(grid, block)| launches::chevrons(size(grid), size(block)));
        if chevrons.is_some() || !fault.arguments.is_empty() {
            let kernel = fault.kernel.as_deref().map_or("??".into(), words::short_name);
            self.heading(&format!("Launch of {kernel}{}", chevrons.unwrap_or_default()));
            self.named_values(&fault.arguments);
        }
        if let Some(locals) = fault.locals.as_ref().filter(|locals| !locals.values.is_empty()) {
            let when = if fault.certainty == Certainty::Exact { "" } else { ", where the wave stopped" };
            self.heading(&format!(
                "Variables of lane {} in {}{when}",
                locals.lane,
                words::short_name(&locals.function)
            ));
            self.named_values(&locals.values);
        }
    }

    /// As many to a line as fit. The JSON report has those that the page has no room for.
    fn named_values(&mut self, values: &NamedValues) {
        let items = values.iter().map(|(name, value)| format!("  {name} = {}", value.as_str().unwrap_or_default()));
        let fits = |line: &str, item: &str| line.chars().count() + item.chars().count() < WIDTH;
        let mut lines =
            items.coalesce(|line, item| if fits(&line, &item) { Ok(line + " " + &item) } else { Err((line, item)) });
        lines.by_ref().take(MAX_VALUE_LINES).for_each(|line| self.line(Emphasis::Plain, &line));
        if lines.next().is_some() {
            self.line(Emphasis::Faint, "  …");
        }
    }

    fn failed_calls(&mut self, calls: &[FailedCallReport]) {
        if !calls.is_empty() {
            self.heading("HIP calls that failed earlier");
            calls.iter().take(MAX_FAILED_CALLS).for_each(|call| self.line(Emphasis::Highlight, &format!("  {call}")));
        }
    }

    fn groups(&mut self, report: &Report) {
        if report.groups.is_empty() {
            return;
        }
        self.heading(&format!("Waves ({}), where they are now", report.waves));
        let shown = || report.groups.iter().take(MAX_GROUPS);
        let places: Vec<_> = shown().map(|group| named(&group.place)).collect();
        let width = places.iter().map(|place| place.chars().count()).max().unwrap_or(0).min(50);
        for (group, place) in shown().zip(places) {
            let activity = (report.outcome == Outcome::Hang).then(|| format!("{:13}", activity_word(group.activity)));
            let activity = activity.unwrap_or_default();
            let mut line =
                format!("  {:>6}  {activity}{place:width$}  {}", group.waves, group.example.as_deref().unwrap_or(""));
            line += if group.waves > 1 { " …" } else { "" };
            if let Some([first, more @ ..]) = group.waits_for.as_deref() {
                line += &format!("  waiting for {first}");
                line += &if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            }
            self.line(Emphasis::Plain, &line);
        }
        if let Some(rest @ [_, ..]) = report.groups.get(MAX_GROUPS..) {
            let waves: usize = rest.iter().map(|group| group.waves).sum();
            self.line(Emphasis::Faint, &format!("  {waves:>6}  elsewhere"));
        }
    }

    fn python_stack(&mut self, report: &Report) {
        if report.python_stack.is_empty() {
            return;
        }
        let launch = report.faults.first().and_then(|fault| fault.launch.as_ref());
        let is_launch = launch.is_some_and(|launch| launch.under_way);
        self.heading(if is_launch { "Python stack, at the launch" } else { "Python stack, where the host is now" });
        for frame in report.python_stack.iter().take(MAX_PYTHON_FRAMES) {
            let emphasis = if frame.library { Emphasis::Faint } else { Emphasis::Plain };
            self.line(emphasis, &format!("  #{:<2} {}", frame.level, named(&frame.place)));
        }
        if let more @ 1.. = report.python_stack.len().saturating_sub(MAX_PYTHON_FRAMES) {
            self.line(Emphasis::Faint, &format!("  and {}", words::counted(more, "more frame")));
        }
    }

    fn stack(&mut self, stack: &[CodePlace]) {
        for (level, frame) in stack.iter().enumerate() {
            self.line(Emphasis::Plain, &format!("  #{level:<2} {}", named(frame)));
        }
    }

    fn source(&mut self, lookup: &Lookup, file: &Option<String>, line: Option<u32>) {
        let Some((file, line)) = file.as_ref().zip(line) else { return };
        let Ok(source) = lookup.source(&OsText::new(file)) else { return };
        self.heading(&format!(
            "{file}:{line}{}",
            if source.newer_than_program { " (newer than the program)" } else { "" }
        ));
        for number in line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT) {
            let (emphasis, mark) = if number == line { (Emphasis::Highlight, '▶') } else { (Emphasis::Plain, ' ') };
            if let Some(text) = source.line(number) {
                self.line(emphasis, &format!("  {mark} {number:>4}  {}", text.replace('\t', "    ")));
            }
        }
    }

    fn explanation(&mut self, text: &Explanation, how_sure: Option<&str>) {
        self.sentences(&text.sentences);
        self.labelled(Label::HowSure, Emphasis::Faint, how_sure);
        self.labelled(Label::Next, Emphasis::Plain, text.next.iter().take(3).map(ToString::to_string));
    }

    fn sentences(&mut self, sentences: &[Sentence]) {
        for (topic, texts) in by_topic(sentences) {
            self.labelled(Label::Topic(topic), Emphasis::Plain, texts.iter().take(MAX_SENTENCES));
        }
    }

    /// Each text begins a line, and the first has the label.
    fn labelled(&mut self, label: Label, emphasis: Emphasis, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for (index, text) in texts.into_iter().enumerate() {
            let word = if index == 0 { label.word() } else { "" };
            self.wrap(emphasis, &format!("  {word:0$}  ", Label::WIDTH), text.as_ref());
        }
    }

    fn heading(&mut self, text: &str) {
        self.line(Emphasis::Plain, "");
        self.0.push((Emphasis::Heading, printable(text)));
    }

    fn wrap(&mut self, emphasis: Emphasis, bullet: &str, text: &str) {
        let (text, indent) = (printable(text), " ".repeat(bullet.chars().count()));
        let options = textwrap::Options::new(WIDTH).initial_indent(bullet).subsequent_indent(&indent);
        let lines = textwrap::wrap(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation));
        self.0.extend(lines.into_iter().take(4).map(|line| (emphasis, line.into_owned())));
    }

    fn line(&mut self, emphasis: Emphasis, text: &str) {
        let text = printable(text.trim_end());
        let is_long = text.chars().count() > WIDTH + 20;
        self.0.push((emphasis, if is_long { format!("{text:.WIDTH$}…") } else { text }));
    }
}

/// Source files and symbols must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "�")
}

fn named(place: &CodePlace) -> String {
    words::place(&CodePlace { function: place.function.clone().or(Some("??".into())), ..place.clone() })
}

fn strip(bad: LaneSet, active: LaneSet, size: u32) -> String {
    let glyph = |lane| {
        if bad.contains(lane) {
            '✖'
        } else if active.contains(lane) {
            '█'
        } else {
            '·'
        }
    };
    LaneSet::first_n(size).iter().map(glyph).chunks(8).into_iter().map(String::from_iter).join(" ")
}
