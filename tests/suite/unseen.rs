//! A debugger that cannot see the GPU says so, and does not blame the host for what a wave did.

use serde_json::json;

use crate::support::*;

const CANNOT_SEE: &str = "This debugger cannot see the GPU.";

pub fn tests() -> Vec<Trial> {
    trials![Need::Gpu, Need::Host => a_clean_run_says_so]
}

fn triage(options: &[&str], source: &str) -> Outcome {
    wavebreak().arg("triage").args(options).arg(compile(source)).run()
}

fn a_clean_run_says_so() {
    triage(&["--gdb", "gdb"], "samples/saxpy.hip").assert_code(0).assert_stderr(CANNOT_SEE);
    assert_eq!(triage(&["--json"], "samples/saxpy.hip").assert_code(0).json()["unseen"], json!([]));
}
