//! What the real ROCgdb and driver do that a front end would not expect.

use serde_json::json;

use crate::faults::check;
use crate::support::*;

const PROGRAM: &str = "tests/programs/habits.hip";
const RADEON: &str = "gfx1100";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu => a_breakpoint_does_not_hide_a_fault, a_hidden_breakpoint_does_not_hide_a_fault,
            a_faulted_wave_is_not_stepped, a_reference_shows_its_value_in_each_lane, an_instruction_step_moves_one_instruction_in_an_inactive_lane,
            several_shared_variables_show_no_value, a_breakpoint_waits_for_the_code_of_its_own_file;
        Need::EndlessKernel => a_loop_that_lane_0_has_left_is_traced;
        Need::Knobs => bare_pointers_can_be_opened, triage_leaves_unsafe_precise_memory_off,
            a_wave_that_ends_unseen_is_explained, held_back_faults_are_counted_on_radeon,
            no_breakpoint_of_ours_lies_in_a_clause, unknown_ids_come_with_their_remedy;
    ]
}

fn debug(kind: &str, script: &str) -> Run {
    wavebreak().script(script).args(["--size", "200x50"]).arg(compile(PROGRAM)).arg(kind)
}

fn run_to(name: &str) -> String {
    format!("tbreak habits.hip:{}\nrun\n", mark(PROGRAM, name))
}

fn built_for(architecture: &str, level: &str) -> std::path::PathBuf {
    compile_with(PROGRAM, &["-g", level, &format!("--offload-arch={architecture}")])
}

const LATE_FAULT: &str = ":assert /outcome = fault\n:assert /signal = SIGSEGV\ncontinue\n:assert /signal = SIGABRT";

fn a_breakpoint_does_not_hide_a_fault() {
    // The first run finds where the fault surfaces.
    let start = run_to("before");
    let measure = format!("{start}set $start = (long)$pc\ncontinue\nframe 0\nset $offset = (long)$pc - $start");
    let script = format!("{measure}\n{start}break *((long)$pc + $offset)\ncontinue\n{LATE_FAULT}");
    debug("late", &script).run().assert_code(0).assert_stderr("hit Breakpoint 3, ");
}

fn a_hidden_breakpoint_does_not_hide_a_fault() {
    let program = compile_with(PROGRAM, &["-g", "-O2"]);
    for motion in [":all-to-cursor", ":run-to-cursor"] {
        let script = format!("tbreak late\nrun\n:search mark: after\n{motion}\n{LATE_FAULT}");
        wavebreak().script(&script).arg(&program).arg("late").run().assert_code(0);
    }
}

fn a_faulted_wave_is_not_stepped() {
    for motion in ["next", "stepi", ":all-to-cursor"] {
        debug("late", &format!("run\n{motion}")).run().assert_code(1).assert_stderr("has faulted, so it cannot step");
    }
}

fn an_instruction_step_moves_one_instruction_in_an_inactive_lane() {
    let inside = mark(PROGRAM, "branch") + 1;
    let script = format!(
        "tbreak habits.hip:{inside} if $_wave_id[8] == '0'\nrun\nlane 0\nset $from = $pc\nstepi\n\
         printf \"moved %d\\n\", $pc - $from <= 8\nmaint show lane-divergence-support"
    );
    debug("branch", &script).run().assert_code(0).assert_stderr("moved 1").assert_stderr(" is on.");
}

fn a_loop_that_lane_0_has_left_is_traced() {
    let mut run = wavebreak().args(["triage", "--json"]).arg(compile(PROGRAM)).arg("spin").spawn();
    run.wait_for("launched");
    run.signal(Signal::INT);
    let expected = json!({"/groups/0/activity": "spinning", "/groups/0/line": mark(PROGRAM, "spin"), "/groups/0/polls/lanes": "32-63"});
    check(&run.wait().json(), &expected);
}

fn bare_pointers_can_be_opened() {
    let script = format!(
        "{}:lane 3\n:pane values\n:zoom\n:expect 0x20000000\n:expect 503\n:key enter\n:expect 73\n:watch slot[1]\n:expect 9004\n\
         :zoom\n:memory slot as 2\n:expect local#\n:expect 9003\nup\n:memory tile\n:expect 9000",
        run_to("use")
    );
    debug("pointers", &script).env("SOFTGPU_BARE_POINTERS", "1").run().assert_code(0);
}

fn a_reference_shows_its_value_in_each_lane() {
    debug("pointers", &format!("{}:pane values\n:zoom\n:expect 500 + lane", run_to("use"))).run().assert_code(0);
}

fn several_shared_variables_show_no_value() {
    let script = format!("{}:pane values\n:zoom\n:watch second[0]\n:expect where in LDS\n:screen", run_to("two_tiles"));
    let outcome = debug("two-tiles", &script).run();
    outcome.assert_code(0).assert_lacks("{1111").assert_lacks("{2222");
    assert_eq!(outcome.stdout.matches("where in LDS").count(), 3, "{outcome}");
}

fn a_breakpoint_waits_for_the_code_of_its_own_file() {
    let scratch = Scratch::new();
    let kernel = "#include <hip/hip_runtime.h>\n__global__ void one(int *out) {\n  *out = 1;\n}\n";
    let first = scratch.write("first.hip", kernel.to_owned() + "void later(int *);\nint main() {\n  int *out;\n  (void)hipMalloc(&out, 4);\n  one<<<1, 1>>>(out);\n  (void)hipDeviceSynchronize();\n  later(out);\n}\n");
    // Until this file's code loads, GDB puts a breakpoint in the lambda on the host's next line.
    let lambda = "template <class F> __global__ void call(F f) { f(); }\nvoid later(int *out) {\n  auto f = [=] __device__ {\n    \
                  *out = 2;\n  };\n  call<<<1, 1>>>(f);\n}\n";
    let second = scratch.write("second.hip", format!("#include <hip/hip_runtime.h>\n{lambda}"));
    let program = compile_with(first, &["-g", second.to_str().unwrap()]);
    let script =
        "break second.hip:5\nbreak first.hip:11\nrun\n:pane breakpoints\n:zoom\n:expect until device code loads";
    wavebreak().within(&scratch).script(script).arg(program).run().assert_code(0);
}

fn on_radeon(run: Run, kind: &str) -> Run {
    run.env("SOFTGPU_ARCH", RADEON).arg(built_for(RADEON, "-O2")).arg(kind)
}

fn triage_leaves_unsafe_precise_memory_off() {
    let old_driver = || wavebreak().env("SOFTGPU_OLD_DRIVER", "1").arg("triage");
    on_radeon(old_driver(), "sum")
        .run()
        .assert_code(0)
        .assert_stderr("Precise memory was off, since a GPU here has none");
    let mut forced = on_radeon(old_driver().args(["--precise-memory", "--json"]), "sum").spawn();
    forced.wait_for("launched");
    forced.signal(Signal::INT);
    let expected =
        json!({"/hang/next/0": {"regex": "--precise-memory=off"}, "/notes/1": {"regex": "a correct kernel can hang"}});
    check(&forced.wait().json(), &expected);
}

fn a_wave_that_ends_unseen_is_explained() {
    let report = on_radeon(wavebreak().env("WAVEBREAK_KEEP_CODE", "1").args(["triage", "--json"]), "last-store")
        .run()
        .assert_code(1)
        .json();
    let expected = json!({"/sentences/1": {"regex": "a copy, or from a kernel's last store.* sum, at habits"},
        "/sentences/2": {"regex": "just past the 4,096 bytes"}, "/next/0": {"regex": "-O0"}});
    check(&report["crash"], &expected);
}

fn held_back_faults_are_counted_on_radeon() {
    let report = on_radeon(wavebreak().args(["triage", "--json"]), "many").run().assert_code(1).json();
    check(
        &report,
        &json!({"/faults/0/waves": 8, "/faults/0/signal": "SIGSEGV", "/faults/0/explanation": {"regex": "no precise memory"}}),
    );
}

fn no_breakpoint_of_ours_lies_in_a_clause() {
    let script = "tbreak sum\nrun\nlayout asm\n:pane isa\n:search global_load\n:run-to-cursor\nx/i $pc\nbreak *($pc + 4)\n:report";
    let outcome = on_radeon(wavebreak().script(script), "sum").run();
    outcome.assert_code(0).assert_stderr("s_clause 0x1").assert_stdout("lies inside an `s_clause`");
}

fn unknown_ids_come_with_their_remedy() {
    for (debug, count) in [("0", 1), ("1", 0)] {
        let run = Run::new(built_for("gfx90a", "-O2")).env("SOFTGPU_ARCH", "gfx90a").env("HSA_ENABLE_DEBUG", debug);
        let mut program = run.arg("spin").spawn();
        program.wait_for("launched");
        let pid = program.pid().to_string();
        let report = wavebreak().args(["triage", "--json", "-p", &pid]).run().json();
        assert_eq!(report["unseen"].to_string().matches("HSA_ENABLE_DEBUG=1").count(), count, "{report:#}");
    }
}
