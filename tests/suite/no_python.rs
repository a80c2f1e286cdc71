//! A ROCgdb without Python. `.ci/run` also runs the core of the other tests that way.

use crate::support::*;

const STENCIL: &str = "samples/stencil.hip";

pub fn tests() -> Vec<Trial> {
    trials![Need::Knobs => a_session_says_once_what_it_lacks, a_rebuilt_program_gets_its_new_lines]
}

fn without_python() -> Run {
    wavebreak().env("SOFTGPU_PYTHON", "off")
}

fn a_session_says_once_what_it_lacks() {
    let script = "break smooth\nrun\nnext\nnext\ndelete\nrun\n:assert /faults/0/lanes = 40-63";
    let outcome = without_python().script(script).arg("--precise-memory").arg(compile(STENCIL)).run();
    let (start, rest) = outcome.assert_code(0).stderr.split_once("(rocgdb) break").unwrap();
    assert!(start.contains("This GDB has no Python.") && !rest.contains("Python"), "{outcome}");
    without_python().arg("triage").arg(compile("samples/saxpy.hip")).run().assert_code(0).assert_lacks("Python");
    without_python().arg("doctor").run().assert_code(0).assert_stdout("limited  Python");
}

fn a_rebuilt_program_gets_its_new_lines() {
    let scratch = Scratch::new();
    scratch.write("app.c", "int main(void) { return *(volatile int *)0; }\n");
    scratch.write("next.c", "int main(void) {\n\n\n  return *(volatile int *)8;\n}\n");
    Run::new("cc").within(&scratch).args(["-g", "app.c", "-o", "app"]).run().assert_code(0);
    let script = "run\n:assert /crash/place/line = 1\nshell mv next.c app.c && cc -g app.c -o new && mv new app\n\
                  run\n:assert /crash/place/line = 4";
    without_python().within(&scratch).script(script).arg("./app").run().assert_code(0);
}
