//! Triage of Python programs beside `rocgdb -batch`: one with many launches and code objects, and the Triton sample.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::fixtures::{Fixtures, WAVEBREAK, median, milliseconds, rounds, timed};
use crate::unattended::compare;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// It calls HIP directly, so that little of its time is Python's.
const MANY_LAUNCHES: &str = r#"
import ctypes, subprocess
hip = ctypes.CDLL(subprocess.check_output(["hipconfig", "--path"], text=True).strip() + "/lib/libamdhip64.so")
data = ctypes.c_void_p()
assert hip.hipMalloc(ctypes.byref(data), ctypes.c_size_t(256)) == 0
values = [data, ctypes.c_float(2), ctypes.c_int(64)]
arguments = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
images = []
for _ in range(500):
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    images.append(open("scale", "rb").read())
    assert hip.hipModuleLoadData(ctypes.byref(module), images[-1]) == 0
    assert hip.hipModuleGetFunction(ctypes.byref(kernel), module, b"_Z5scalePffi") == 0
    for _ in range(200):
        assert hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, None, arguments, None) == 0
assert hip.hipDeviceSynchronize() == 0
"#;

pub fn run(fixtures: &Fixtures) {
    let Some(environment) = std::env::var_os("WAVEBREAK_TRITON") else {
        return println!("not run: WAVEBREAK_TRITON does not name a virtual environment with Triton");
    };
    let python = PathBuf::from(environment).join("bin/python");
    let command = |words: &[&str], script: &str| {
        let mut command = fixtures.command(words[0]);
        command.args(&words[1..]).arg(&python).arg(script).env("PYTHONDONTWRITEBYTECODE", "1");
        command
    };
    let batch = |script: &str| timed(&mut command(&["rocgdb", "-batch", "-ex", "run", "--args"], script));

    fixtures.compile("tests/programs/python/scale.hip", &["-O2", "-gline-tables-only", "--genco"]);
    fixtures.write("many.py", MANY_LAUNCHES);
    let triage = || timed(&mut command(&[WAVEBREAK, "triage"], "many.py"));
    compare("100,000 launches from 500 code objects", rounds(), || batch("many.py"), triage);

    // The first run fills Triton's cache.
    let sample = format!("{PROJECT}/samples/python/app.py");
    batch(&sample);
    let triage = || fault(command(&[WAVEBREAK, "triage", "--json"], &sample));
    let (floors, runs): (Vec<_>, Vec<_>) = (0..rounds()).map(|_| (batch(&sample), triage())).unzip();
    let (floor, whole) = (median(floors), median(runs.iter().map(|run| run.0)));
    let outside = median(runs.iter().map(|run| run.0 - run.1));
    println!("the Triton sample: floor {floor:.0} ms, wavebreak {whole:.0} ms, ratio {:.2}", whole / floor);
    println!("of that, {outside:.0} ms are outside the run: starting GDB, the verdict, the recording and ending GDB");
}

/// The milliseconds of a triage that finds a fault, and those for which the program ran.
fn fault(mut triage: Command) -> (f64, f64) {
    let began = Instant::now();
    let output = triage.stdout(Stdio::piped()).output().unwrap();
    let whole = milliseconds(began, Instant::now());
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["faults"][0]["triton"]["has_mask"], false);
    (whole, report["seconds"].as_f64().unwrap() * 1000.0)
}
