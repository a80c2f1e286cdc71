//! The checks in words: what they found, what they covered, and how far they are.

mod bad_value;
mod coverage;
mod fields;
mod lds;
mod slack;

pub use bad_value::ValueReport;
pub use coverage::{CheckReport, check_reports};
pub use fields::complete;
pub use lds::ConflictReport;

use super::Sentence;
use super::words::{self, counted};
use crate::diagnosis::fault::FaultedWave;
use crate::journal::*;

/// The start of the headline, and the sentences.
pub fn explain(wave: &FaultedWave, finding: &Finding) -> (String, Vec<Sentence>) {
    match &finding.defect {
        Defect::SlackWritten(written) => slack::explain(written),
        Defect::Lds(defect) => lds::explain(wave, finding, defect),
        Defect::BadValue(value) => bad_value::explain(wave, finding, value),
    }
}

/// `check nan: 120 instructions seen in softmax (3,0,0)`.
pub fn progress(CheckProgress { kind, kernel, work }: &CheckProgress) -> String {
    let kernel = words::short_name(kernel);
    let work = match *work {
        CheckWork::Scanning { launches } => format!("{} scanned", counted_launches(launches)),
        CheckWork::Repeating => format!("repeating a launch of {kernel}"),
        CheckWork::AwaitingWorkgroup { started, of } => {
            format!("{kernel} has started {started} of {}", counted(of, "workgroup"))
        }
        CheckWork::Stepping { workgroup, instructions } => {
            format!("{} seen in {kernel} {workgroup}", counted(instructions, "instruction"))
        }
    };
    format!("check {kind}: {work}")
}

/// For a Python program whose buffers are guarded.
pub const PYTORCH_NOTE: &str = "The check set PYTORCH_NO_HIP_MEMORY_CACHING=1 and PYTORCH_NO_CUDA_MEMORY_CACHING=1, \
    so that each PyTorch tensor is a buffer of its own.";

fn counted_launches(count: u64) -> String {
    counted(count, "launch").replace("launchs", "launches")
}

/// `hipMemcpy in main at app.hip:12`.
fn host_call(call: &HostCall) -> String {
    let place = call.place.as_ref().map(|place| format!(" in {}", words::place(place)));
    format!("{}{}", call.function, place.unwrap_or_default())
}
