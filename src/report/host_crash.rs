//! A host thread's fatal signal in the report.

use serde::Serialize;

use super::{Explanation, Topic, gpu_error, words};
use crate::diagnosis::Cause;
use crate::diagnosis::host_crash::{self, BadHostAddress, CrashKind, CrashVerdict};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

#[derive(Clone, Debug, Serialize)]
pub struct CrashReport {
    pub inferior: InferiorId,
    pub thread: ThreadId,
    pub signal: String,
    pub cause: Cause,
    /// The address that the thread could not access.
    pub address: Option<Address>,
    /// The innermost frame of the program's own code: the line to show.
    pub place: Option<CodePlace>,
    /// Innermost first; at most 12.
    pub stack: Vec<CodePlace>,
    /// The stack is that of the runtime's own thread, which tells nothing.
    #[serde(skip)]
    pub is_gpu_error: bool,
    #[serde(flatten)]
    pub text: Explanation,
}

pub fn crash_report(lookup: &Lookup, thread: &Thread) -> Fact<CrashReport> {
    let verdict = host_crash::verdict(lookup, thread)?;
    Ok(CrashReport {
        inferior: verdict.inferior,
        thread: verdict.thread,
        signal: verdict.signal.clone(),
        cause: verdict.kind.cause(),
        address: verdict.address,
        place: verdict.place.clone(),
        stack: verdict.stack.clone(),
        is_gpu_error: matches!(verdict.kind, CrashKind::AbortAfterGpuError(_)),
        text: explain(&verdict),
    })
}

fn explain(verdict: &CrashVerdict) -> Explanation {
    if let CrashKind::AbortAfterGpuError(error) = &verdict.kind {
        let (headline, sentences) = gpu_error::explain(error);
        return Explanation { headline, sentences, next: verdict.advice.clone() };
    }
    let (title, sentence) = title_and_sentence(&verdict.kind, &verdict.signal);
    // Every abort ends in `raise`, which says nothing.
    let innermost = verdict.stack.iter().find(|frame| frame.function.is_some() && verdict.signal != "SIGABRT");
    let place = verdict.place.as_ref().or(innermost).map(|place| format!(" in {}", words::place(place)));
    let is_on_host = verdict.kind != CrashKind::AbortWithGpuUnseen;
    Explanation {
        headline: if is_on_host { format!("{title} on the host{}", place.unwrap_or_default()) } else { title.into() },
        sentences: vec![Topic::What.sentence(sentence)],
        next: verdict.advice.clone(),
    }
}

fn title_and_sentence(kind: &CrashKind, signal: &str) -> (&'static str, String) {
    let (title, sentence) = match kind {
        CrashKind::BadAddress(address, kind) => {
            let (title, what) = bad_address(*kind);
            (title, &*format!("The thread accessed {address:#x}, which is {what}."))
        }
        CrashKind::ImpossibleAddress => {
            ("Wild pointer", "The address is not a valid one, or is misaligned for its instruction.")
        }
        CrashKind::UnknownAddress => ("Memory fault", "The address is unknown."),
        CrashKind::IntegerDivision => {
            ("Division by zero", "An integer was divided by zero, or the smallest one by -1.")
        }
        CrashKind::FloatingPointException => {
            ("Arithmetic exception", "A floating-point exception that the program enabled was raised.")
        }
        CrashKind::UnknownArithmetic => {
            ("Arithmetic exception", "Its kind is unknown. The usual one is an integer division by zero.")
        }
        CrashKind::IllegalInstruction => (
            "Illegal instruction",
            "It is a trap, such as at the end of a function that lacks its `return`, or was built for a newer CPU.",
        ),
        CrashKind::Trap => ("Trap", "The thread reached a trap that is not one of the debugger's breakpoints."),
        CrashKind::Assert { condition: Some(condition) } => {
            ("Failed assertion", &*format!("The assertion `{condition}` failed."))
        }
        CrashKind::Assert { condition: None } => ("Failed assertion", "An assertion failed."),
        CrashKind::UncaughtException { what } => {
            let what = what.as_ref().map(|what| format!(": {what}")).unwrap_or_default();
            ("Uncaught exception", &*format!("`std::terminate` ended the program{what}."))
        }
        CrashKind::AbortAfterGpuError(_) | CrashKind::AbortInRuntime => ("Abort", "The ROCm runtime called `abort`."),
        CrashKind::AbortWithGpuUnseen => (
            "Abort, perhaps because a kernel faulted",
            "A library ended the program with SIGABRT, as the ROCm runtime does when a wave faults.",
        ),
        CrashKind::CorruptHeap => {
            ("Heap corruption", "The C library found a double free, or damage from an earlier buffer overflow.")
        }
        CrashKind::AbortCalled => ("Abort", "The program called `abort`."),
        CrashKind::OtherAbort => ("Abort", "The thread received SIGABRT."),
        CrashKind::SentSignal => {
            ("Fatal signal", &*format!("{signal} was sent by `kill` or `raise`. No instruction faulted."))
        }
        CrashKind::OtherSignal => ("Fatal signal", &*format!("The thread received {signal}.")),
    };
    (title, sentence.to_owned())
}

fn bad_address(kind: BadHostAddress) -> (&'static str, &'static str) {
    match kind {
        BadHostAddress::Null => ("Null pointer", "a null pointer, or a member or element of one"),
        BadHostAddress::Freed => ("Use after free", "in memory that was freed through HIP"),
        BadHostAddress::GpuMemory => ("Device pointer used", "GPU memory that the host cannot access"),
        BadHostAddress::AboveStack => ("Stack buffer overflow", "just above the top of its stack"),
        BadHostAddress::BelowStack => ("Stack overflow", "just past the end of its stack"),
        BadHostAddress::ReadOnly => ("Read-only memory", "read-only, as constants and string literals are"),
        BadHostAddress::Unmapped => ("Bad pointer", "not mapped"),
        BadHostAddress::Other => ("Memory fault", "memory that it may not use"),
    }
}
