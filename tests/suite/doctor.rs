//! `wavebreak doctor` on working and broken set-ups.

use crate::support::*;

pub fn tests() -> Vec<Trial> {
    trials![
        => names_a_debugger_that_is_missing_or_is_none;
        Need::Host => reads_a_host_program_and_does_not_run_it, names_a_file_that_is_no_program,
            says_why_no_process_starts;
        Need::Gpu => passes_a_program_that_can_be_debugged, asks_for_debug_information,
            names_the_architecture_to_build_for, checks_the_machine_behind_a_launcher,
            the_selftest_marks_each_case_and_leaves_one_archive;
        Need::Knobs => looks_into_compressed_bundles, matches_xnack_modes, reports_a_device_without_precise_memory,
            finds_rocminfo_beside_the_debugger, says_what_upstream_gdb_lacks, fails_without_a_gpu,
            the_selftest_fails_with_a_debugger_that_sees_no_waves,
    ]
}

const SAXPY: &str = "samples/saxpy.hip";

fn doctor() -> Run {
    wavebreak().arg("doctor")
}

/// The output holds the text, however it is spaced and wrapped.
#[track_caller]
fn assert_says(outcome: &Outcome, text: &str) {
    let words = outcome.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(text), "standard output lacks {text:?}\n{outcome}");
}

fn names_a_debugger_that_is_missing_or_is_none() {
    let outcome = doctor().args(["--gdb", "no-such-gdb"]).run();
    assert_says(outcome.assert_code(2), "FAILED debugger cannot start `no-such-gdb`: not on PATH");
    let outcome = doctor().args(["--gdb", "false"]).run();
    assert_says(outcome.assert_code(2), "FAILED debugger `false` ended (exit status: 1)");
}

fn reads_a_host_program_and_does_not_run_it() {
    let outcome = doctor().args(["--gdb", "gdb"]).arg(compile("tests/programs/host.c")).run();
    outcome.assert_lacks("volume").assert_no_leftovers();
    assert_says(&outcome, "ok program host has debug information");
    assert_says(&outcome, "unknown device code none in this file");
}

fn names_a_file_that_is_no_program() {
    let outcome = doctor().args(["--gdb", "gdb"]).arg(project_file(SAXPY)).run();
    assert_says(outcome.assert_code(2), "not in executable format");
}

fn says_why_no_process_starts() {
    let outcome = doctor().args(["--gdb", "gdb -iex 'set exec-wrapper false'"]).run();
    assert_says(outcome.assert_code(2), "FAILED ptrace the debugger cannot start /bin/sh: During startup");
}

fn passes_a_program_that_can_be_debugged() {
    let outcome = doctor().arg(compile(SAXPY)).run();
    outcome.assert_code(0).assert_lacks("FAILED").assert_no_leftovers();
    for line in ["ok abilities waves, lanes", "ok GPUs", "ok XNACK", "ok device code built for gfx", "ok device lines"]
    {
        assert_says(&outcome, line);
    }
}

fn asks_for_debug_information() {
    let outcome = doctor().arg(compile_with(SAXPY, &["-O1"])).run();
    assert_says(outcome.assert_code(2), "FAILED device lines the device code has no debug information");
    assert_says(&outcome, "Compile the kernels with -g");
}

fn names_the_architecture_to_build_for() {
    let outcome = doctor().arg(compile_with(SAXPY, &["-g", "--offload-arch=gfx902"])).run();
    assert_says(outcome.assert_code(2), "FAILED device code built for gfx902, not for gfx");
    assert_says(&outcome, "Build with --offload-arch=gfx");
}

fn checks_the_machine_behind_a_launcher() {
    // The program's name means something only in the launcher's folder.
    let program = compile(SAXPY);
    let scratch = Scratch::new();
    let launcher = scratch.stand_in("elsewhere", r#"cd "$1"; shift; HIP_VISIBLE_DEVICES=0 exec "$@""#);
    let words = [&*launcher, program.parent().unwrap()].map(|path| path.to_str().unwrap());
    let outcome = doctor().within(&scratch).args(["--launcher", &shlex::try_join(words).unwrap(), "./saxpy"]).run();
    assert_says(outcome.assert_code(0).assert_no_leftovers(), "only what HIP_VISIBLE_DEVICES=0 allows");
    assert_says(&outcome, "ok device lines");
}

fn looks_into_compressed_bundles() {
    let flags = ["-g", "--offload-compress", "--offload-arch=gfx1100", "--offload-arch=gfx942"];
    let outcome = doctor().arg(compile_with(SAXPY, &flags)).run();
    assert_says(outcome.assert_code(0), "ok device code built for gfx1100, gfx942 ok device lines");
}

fn matches_xnack_modes() {
    let program = compile_with(SAXPY, &["-g", "--offload-arch=gfx942:xnack+"]);
    let outcome = doctor().env("HSA_XNACK", "0").arg(&program).run();
    assert_says(outcome.assert_code(2), "built for gfx942:xnack+, but XNACK is off Run with --xnack on");
    assert_says(doctor().env("HSA_XNACK", "1").arg(&program).run().assert_code(0), "ok XNACK on for gfx942");
}

fn reports_a_device_without_precise_memory() {
    assert_says(doctor().env("SOFTGPU_NO_PRECISE", "1").run().assert_code(0), "limited precise memory");
}

fn finds_rocminfo_beside_the_debugger() {
    let outcome = doctor().env("PATH", "/usr/bin:/bin").arg("--gdb").arg(which::which("rocgdb").unwrap()).run();
    assert_says(outcome.assert_code(0), "ok GPUs 2 × gfx942");
}

fn says_what_upstream_gdb_lacks() {
    assert_says(doctor().env("SOFTGPU_UPSTREAM", "1").run().assert_code(0), "limited abilities waves and registers");
}

fn fails_without_a_gpu() {
    let outcome = doctor().env("SOFTGPU_AGENTS", "0").run();
    assert_says(
        outcome.assert_code(2).assert_stderr("GPUs"),
        "FAILED GPUs neither the debugger nor rocminfo lists one",
    );
}

fn the_selftest_marks_each_case_and_leaves_one_archive() {
    let scratch = Scratch::new();
    scratch.write("home/.gdbinit", "echo my own code\\n\n");
    let outcome = doctor().within(&scratch).arg("--selftest").deadline(std::time::Duration::from_secs(300)).run();
    assert_says(outcome.assert_code(0), "halo_overrun right right");
    assert_says(&outcome, "nan_normalize right - right");
    assert_says(&outcome, "spin_at_barrier not run: its kernel never ends");
    let unpack = "tar -xzf wavebreak-selftest-*.tar.gz && cd wavebreak-selftest && ls && cat summary.txt *.log";
    let contents = Run::new("sh").within(&scratch).args(["-c", unpack]).run();
    contents.assert_code(0).assert_stdout("halo_overrun.wbr").assert_stdout("HIP version").assert_lacks("my own code");
}

fn the_selftest_fails_with_a_debugger_that_sees_no_waves() {
    // Only one case is built, to save time.
    let scratch = Scratch::new();
    let real = which::which("hipcc").unwrap();
    let only_one = format!("case $* in *halo*|--version) exec {} \"$@\";; esac; echo no >&2; exit 1", real.display());
    scratch.stand_in("hipcc", &only_one);
    let gdb = scratch.stand_in("blind", "exec gdb \"$@\"");
    let outcome = doctor().within(&scratch).arg("--selftest").arg("--gdb").arg(gdb).run();
    assert_says(outcome.assert_code(2), "halo_overrun WRONG unknown unknown");
    assert_says(&outcome, "clean_sum FAILED: hipcc: no");
}
