//! A debugger that cannot see the GPU says so, and does not blame the host for what a wave did.

use serde_json::json;

use crate::support::*;

const CANNOT_SEE: &str = "This debugger cannot see the GPU.";

pub fn tests() -> Vec<Trial> {
    trials![Need::Gpu, Need::Host => a_fault_is_not_put_down_to_the_host, a_clean_run_says_so; Need::EndlessKernel, Need::Host => a_hang_does_not_deny_the_waves]
}

fn triage(options: &[&str], source: &str) -> Outcome {
    wavebreak().arg("triage").args(options).arg(compile(source)).run()
}

fn a_hang_does_not_deny_the_waves() {
    let script = project_file("tests/cases/reported/plain_gdb_hang.sh");
    Run::new("sh").arg(script).env("WAVEBREAK", env!("CARGO_BIN_EXE_wavebreak")).run().assert_code(0);
}

fn a_fault_is_not_put_down_to_the_host() {
    let outcome = triage(&["--gdb", "gdb", "--json"], "tests/cases/null_member.hip");
    assert_eq!(
        outcome.assert_code(1).assert_lacks("on the host").assert_stdout("perhaps because a kernel faulted").json()["unseen"],
        json!([CANNOT_SEE])
    );
}

fn a_clean_run_says_so() {
    triage(&["--gdb", "gdb"], "samples/saxpy.hip").assert_code(0).assert_stderr(CANNOT_SEE);
    assert_eq!(triage(&["--json"], "samples/saxpy.hip").assert_code(0).json()["unseen"], json!([]));
}
