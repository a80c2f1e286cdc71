//! A NaN or an infinity that a launch stored, in words.

use itertools::Itertools;
use serde::Serialize;

use super::host_call;
use crate::diagnosis::fault::FaultedWave;
use crate::journal::*;
use crate::protocol::*;
use crate::report::words::{self, counted};
use crate::report::{Sentence, Topic};

/// The report's `value`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ValueReport {
    /// `f32`.
    pub format: FloatFormat,
    /// How many elements of the buffer the launch made bad, and their first few ranges.
    pub count: u64,
    pub elements: String,
    /// `kernel`, `host`, `input` for one that was in a buffer from elsewhere, or `unknown`.
    pub origin: &'static str,
    /// `inf − inf`.
    pub operation: Option<String>,
    /// The buffer that it was in before the launch.
    pub input: Option<String>,
}

impl ValueReport {
    pub fn of(BadValue { stored, origin }: &BadValue) -> Self {
        let (word, operation, input) = match origin {
            ValueOrigin::Made { operation, operands, format } => {
                ("kernel", Some(formula(operation, operands, *format)), None)
            }
            ValueOrigin::Given { buffer, source } if is_hosts(source) => ("host", None, Some(buffer.name.clone())),
            ValueOrigin::Given { buffer, .. } => ("input", None, Some(buffer.name.clone())),
            _ => ("unknown", None, None),
        };
        let BadElements { format, count, runs, .. } = &stored.elements;
        let run = |run: &std::ops::Range<u64>| match run.end - 1 {
            last if last == run.start => last.to_string(),
            last => format!("{}-{last}", run.start),
        };
        let more = (!is_whole(&stored.elements)).then(|| "…".to_owned());
        let elements = runs.iter().map(run).chain(more).join(", ");
        Self { format: *format, count: *count, elements, origin: word, operation, input }
    }
}

pub fn explain(
    wave: &FaultedWave,
    finding: &Finding,
    BadValue { stored, origin }: &BadValue,
) -> (String, Vec<Sentence>) {
    let (title, value) = if finding.kind == CheckKind::Inf { ("Infinity", "an infinity") } else { ("NaN", "a NaN") };
    let who = |predicate: &str, rest: &str| {
        let site = finding.site.as_ref()?;
        let subject = words::lanes(site.lanes, wave.position, wave.dispatch.as_ref(), site.wave_size);
        Some(
            Topic::Who
                .sentence(format!("{subject} {predicate}{}{rest}.", if site.lanes.len() == 1 { "s" } else { "" })),
        )
    };
    let format = stored.elements.format.name();
    let what = Topic::What.sentence(format!("The launch stores {value} ({format}) in {}.", elements(stored)));
    let (title, sentences) = match origin {
        ValueOrigin::Made { operation, operands, format } => {
            let formula = formula(operation, operands, *format);
            let is_one = finding.site.as_ref().is_some_and(|site| site.lanes.len() == 1);
            let rest = if is_one { format!(" {formula}") } else { format!(" it, the first as {formula}") };
            // Other numbers could differ between ranks, whose headlines must be equal.
            let is_special = |operand: &String| matches!(operand.trim_start_matches('-'), "0" | "1" | "inf");
            let from = if operands.iter().all(is_special) { format!(" from {formula}") } else { " made".into() };
            (format!("{title}{from}"), [who("compute", &rest), Some(what)])
        }
        ValueOrigin::Given { buffer, source } => {
            let how = match source {
                ValueSource::CopiedFromHost(call) => format!("{} copied it from the host", host_call(call)),
                ValueSource::Transferred(call) => format!("{} put it there", host_call(call)),
                ValueSource::HostMemory => "the host likely wrote it there".into(),
                ValueSource::Unknown => "that memory was never written, or not by a launch that was checked".into(),
            };
            let text = format!("{} It was in {} before: {how}.", what.text, elements(buffer));
            let from = if is_hosts(source) { "the host".into() } else { format!("`{}`", buffer.name) };
            (
                format!("{title} from {from} reaches `{}`", stored.name),
                [Some(Topic::What.sentence(text)), who("store", " it")],
            )
        }
        _ => (format!("{title} stored to `{}`", stored.name), [Some(what), who("store", " it")]),
    };
    (title, sentences.into_iter().flatten().collect())
}

pub fn how_sure(finding: &Finding, origin: &ValueOrigin) -> String {
    let is_dual = finding.site.as_ref().is_some_and(|site| crate::isa::is_dual_issue(&site.instruction.text));
    let text = match origin {
        ValueOrigin::Made { .. } if is_dual => {
            "This instruction is two operations with one line, which may be the other's."
        }
        ValueOrigin::Made { .. } if finding.is_exact => "The launch was repeated, and this result was stored.",
        ValueOrigin::Made { .. } => {
            "The launch was repeated. The stored value could not be tied to one instruction, and this one fits best."
        }
        ValueOrigin::Given { .. } if finding.site.is_some() => {
            "The launch was repeated, and no arithmetic in it made the value."
        }
        ValueOrigin::Given { .. } => "The launch could not be repeated, so it may also have made one of its own.",
        ValueOrigin::Unexplained { was_cut_short: true } => {
            "This is the store. The search for what made the value ran out of time."
        }
        ValueOrigin::Unexplained { .. } => {
            "This is the store. The value is a constant, a matrix product or a sum in memory, or was loaded through another pointer."
        }
        ValueOrigin::NotTraced(WhyNotTraced::CannotRepeat(obstacle)) => {
            let why = match obstacle {
                RepeatObstacle::IndirectPointer => "its buffers hold pointers to other memory",
                RepeatObstacle::ForeignMemory => "it can write memory that is not this process's own from HIP",
                RepeatObstacle::Variables => "its `__device__` variables cannot be saved",
                RepeatObstacle::DeviceHeap => "it may call `malloc`",
            };
            return format!("The launch cannot be repeated to find the line, because {why}.");
        }
        ValueOrigin::NotTraced(WhyNotTraced::NotSeenAgain) => {
            "The launch was repeated, but no wave was seen to store it again. A race may make it."
        }
        ValueOrigin::NotTraced(WhyNotTraced::Failed(why)) => return format!("The search for the line failed: {why}."),
    };
    text.into()
}

fn is_hosts(source: &ValueSource) -> bool {
    matches!(source, ValueSource::CopiedFromHost(_) | ValueSource::HostMemory)
}

fn is_whole(elements: &BadElements) -> bool {
    elements.runs.last().is_some_and(|run| run.end - 1 == elements.last)
}

/// `` `out[64…127]` ``, or their number and their ends.
fn elements(NamedElements { name, elements, .. }: &NamedElements) -> String {
    let (first, last) = (elements.first(), elements.last);
    let span = |first, last| match (first == last, name.contains(' ')) {
        (true, false) => format!("`{name}[{first}]`"),
        (false, false) => format!("`{name}[{first}…{last}]`"),
        (true, true) => format!("element {first} of {name}"),
        (false, true) => format!("elements {first}-{last} of {name}"),
    };
    match &elements.runs[..] {
        runs @ ([_] | [_, _]) => runs.iter().map(|run| span(run.start, run.end - 1)).join(" and "),
        _ => format!("{}, from {} to {}", counted(elements.count, "element"), span(first, first), span(last, last)),
    }
}

/// `inf − inf`, `sqrt(-1)`.
fn formula(operation: &str, operands: &[String], format: FloatFormat) -> String {
    match (operation, operands) {
        ("add", [a, b]) => format!("{a} + {b}"),
        ("sub", [a, b]) => format!("{a} − {b}"),
        ("mul", [a, b]) => format!("{a} × {b}"),
        ("div", [a, b]) => format!("{a} / {b}"),
        ("fma", [a, b, c]) => format!("{a} × {b} + {c}"),
        ("rcp", [a]) => format!("1 / {a}"),
        ("rsq", [a]) => format!("1 / sqrt({a})"),
        ("ldexp", [a, b]) => format!("{a} × 2^{b}"),
        ("exp", [a]) => format!("2^{a}"),
        ("log", [a]) => format!("log2({a})"),
        ("cvt", [a]) => format!("{a} as {}", format.name()),
        _ => format!("{operation}({})", operands.join(", ")),
    }
}
