//! Programs in Python: real Triton, the Python stack, and kernels that have no source.

use serde_json::{Value, json};

use crate::screens::{current_line, pane, screens};
use crate::support::*;

const APP: &str = "samples/python/app.py";
const KERNELS: &str = "samples/python/kernels.py";
const BUGS: &str = "tests/programs/python/bugs.py";
const MODULE: &str = "tests/programs/python/module.py";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Gpu, Need::Data(TRITON) => triton_agrees_with_numpy;
        Need::Knobs, Need::Data(TRITON) => triton_agrees_with_numpy_on_other_gpus;
        Need::Gpu, Need::GdbPython, Need::Data(TRITON) =>
            triage_names_the_load_that_lacks_a_mask,
            names_hold_when_triton_leaves_arguments_out,
            a_breakpoint_stops_in_its_own_kernel,
            a_kernel_with_no_source_is_explained,
            the_checks_work_on_triton,
            the_stack_is_read_behind_a_launcher;
        Need::EndlessKernel, Need::Data(TRITON) => a_hang_has_the_stack_of_the_thread_that_waits;
    ]
}

fn with_triton(run: Run) -> Run {
    run.with_triton(&std::env::var("PATH").unwrap())
}

fn triage(options: &[&str], program: &str) -> Run {
    with_triton(wavebreak()).args(["triage", "--json"]).args(options).arg("python").arg(project_file(program))
}

fn finding(run: Run) -> Value {
    let outcome = run.run();
    outcome.assert_code(1).assert_no_leftovers();
    outcome.json()
}

/// `main app.py:23`.
fn place(frame: &Value) -> String {
    let file = frame["file"].as_str().unwrap_or("no file").rsplit('/').next().unwrap();
    format!("{} {file}:{}", frame["function"].as_str().unwrap_or("no function"), frame["line"])
}

fn own_frames(report: &Value) -> Vec<String> {
    report["python_stack"].as_array().unwrap().iter().take_while(|frame| frame["library"] == false).map(place).collect()
}

fn check_results(gpu: &str) {
    let run = Run::new(data(TRITON).join("bin/python")).arg(project_file("tests/programs/python/results.py"));
    let outcome = with_triton(run).env("SOFTGPU_ARCH", gpu).run();
    assert_eq!(outcome.assert_code(0).stdout.matches(" agrees\n").count(), 5, "{outcome}");
}

fn triton_agrees_with_numpy() {
    check_results("gfx942");
}

fn triton_agrees_with_numpy_on_other_gpus() {
    ["gfx90a", "gfx1100"].into_iter().for_each(check_results);
}

fn triage_names_the_load_that_lacks_a_mask() {
    let report = finding(triage(&["--rerun"], APP));
    let (fault, line) = (&report["faults"][0], line_of(KERNELS, "tl.load(skip"));
    assert_eq!(fault["headline"], format!("Out-of-bounds read from `skip` in add at kernels.py:{line}"));
    assert_eq!(fault["triton"], json!({"program_id": [2047, 0, 0], "call": "tl.load", "has_mask": false}));
    assert_eq!((&fault["lanes"], &fault["buffer"]["offset"]), (&"0-63".into(), &(2048 * 768 * 4).into()));
    assert_eq!(fault["arguments"]["width"], "768");
    assert_eq!(fault["sentences"][0], "A mask is missing from `tl.load`, in program id (2047,0,0).");

    let launch = format!("block app.py:{}", line_of(APP, "add[(rows,)]"));
    assert_eq!((place(&fault["launch"]), &fault["launch"]["number"]), (launch.clone(), &6.into()));
    assert_eq!(own_frames(&report)[..2], [launch, format!("main app.py:{}", line_of(APP, "= block(x)"))]);
    let last = report["python_stack"].as_array().unwrap().last().unwrap();
    assert!(last["library"] == true && last["file"].as_str().unwrap().contains("/triton/"), "{last}");
}

fn names_hold_when_triton_leaves_arguments_out() {
    for (bug, buffer, text, call, has_mask) in [
        ("helper", "source", "# in a helper", "tl.load", false),
        ("store", "target", "# on several lines", "tl.store", false),
        ("mask", "target", "# wrong mask", "tl.store", true),
    ] {
        let report = finding(triage(&[], BUGS).env(PACKING_OFF, "1").arg(bug));
        let fault = &report["faults"][0];
        assert_eq!(fault["instructions"][0]["line"], line_of(BUGS, text), "{fault:#}");
        assert_eq!(fault["buffer"]["name"], buffer, "{fault:#}");
        assert_eq!(fault["triton"], json!({"program_id": [1, 1, 0], "call": call, "has_mask": has_mask}));
        assert_eq!(Vec::from_iter(fault["arguments"].as_object().unwrap().keys()), ["source", "target", "count"]);
        assert!(own_frames(&report).iter().any(|frame| frame.starts_with("work bugs.py")), "{report:#}");
    }
}

fn a_breakpoint_stops_in_its_own_kernel() {
    // `layer_norm` comes later in the file, and is launched first.
    let line = line_of(KERNELS, "tl.load(skip");
    let script = format!(
        "break kernels.py:{line}\nrun\n:report\n:screen\nnext\n:screen\ndelete\nbreak layer_norm\ncontinue\n:report\n\
         delete\nkill\ntbreak add\nrun\n:report"
    );
    let run = with_triton(wavebreak()).script(&script).args(["--size", "160x48", "python"]).arg(project_file(APP));
    let outcome = run.run();
    outcome.assert_code(0).assert_lacks("newer than").assert_lacks("build it with -g");
    let (reports, screens) = (outcome.reports(), screens(&outcome));
    assert_eq!(place(&reports[0]["groups"][0]), format!("add kernels.py:{line}"));
    // Triton gives the functions that it inlines the kernel's name, and LLVM has many that are called `add`.
    let body = |name| line_of(KERNELS, &format!("def {name}"))..line_of(KERNELS, &format!("def {name}")) + 3;
    for (report, name) in reports[1..].iter().zip(["layer_norm", "add"]) {
        let group = &report["groups"][0];
        assert!(
            group["function"] == name && body(name).contains(&(group["line"].as_u64().unwrap() as u32)),
            "{outcome}"
        );
    }
    assert_eq!(current_line(&screens[0], "kernels.py"), line);
    assert_ne!(current_line(&screens[1], "kernels.py"), line);
    let values = pane(&screens[0], "Values").join("\n");
    let shown = regex::Regex::new(r"(?s)out +0x7.* x +0x7.* skip +0x7.* width +768").unwrap();
    assert!(shown.is_match(&values), "{values}");
    assert!(pane(&screens[0], "Stack").iter().any(|row| row.contains("main") && row.contains("app.py:")), "{outcome}");
}

fn the_checks_work_on_triton() {
    // The first batch overruns its tensor without a fault.
    let outcome = triage(&["--check", "memory"], APP).run();
    let report = outcome.assert_code(1).assert_stdout("PYTORCH_NO_HIP_MEMORY_CACHING").json();
    let fault = &report["faults"][0];
    assert_eq!(fault["triton"], json!({"program_id": [3, 0, 0], "call": "tl.load", "has_mask": false}));
    assert_eq!((&fault["buffer"]["name"], &fault["buffer"]["size"]), (&"skip".into(), &(4 * 768 * 4).into()));

    let report = finding(triage(&["--check", "all"], BUGS).arg("nan"));
    let fault = &report["faults"][0];
    assert_eq!((&fault["cause"], &fault["buffer"]["name"]), (&"nan".into(), &"out".into()), "{report:#}");
    assert_eq!(fault["instructions"][0]["line"], line_of(BUGS, "# makes the NaN"));
    assert!(own_frames(&report).contains(&format!("work bugs.py:{}", line_of(BUGS, "# launches the NaN"))));
}

/// Triage of `module.py`, in which every launch waits.
fn triage_module(options: &[&str], scratch: &Scratch) -> Run {
    let flags = ["-O2", "--genco", "--no-gpu-bundle-output"];
    let stripped = scratch.path("scale.hsaco");
    let strip = ["llvm-strip-19", "llvm-strip"].into_iter().find_map(|name| which::which(name).ok()).unwrap();
    let built = compile_with("tests/programs/python/scale.hip", &flags);
    Run::new(strip).arg(built).arg("-o").arg(&stripped).run().assert_code(0);
    let runtime = format!("{}/lib/libamdhip64.so", Run::new("hipconfig").arg("--path").run().stdout.trim());
    triage(options, MODULE)
        .within(scratch)
        .env(PACKING_OFF, "1")
        .env("AMD_SERIALIZE_KERNEL", "3")
        .arg(runtime)
        .arg(stripped)
}

fn module_frames() -> [String; 2] {
    let at = |function, text| format!("{function} module.py:{}", line_of(MODULE, text));
    [at("run", "# launches"), at("<module>", "# one too many")]
}

fn a_kernel_with_no_source_is_explained() {
    let report = finding(triage_module(&[], &Scratch::new()));
    let fault = &report["faults"][0];
    assert_eq!(fault["headline"], "Out-of-bounds write to `arg0` in scale");
    assert!(fault["code_object"].as_str().unwrap().contains("/scale.hsaco"));
    assert_eq!((&fault["arguments"]["arg1"], &fault["arguments"]["arg2"]), (&"1.5".into(), &"1088".into()));
    assert!(fault["instructions"][0]["text"].as_str().unwrap().starts_with("global_store"));
    let number = |text: &Value| u64::from_str_radix(&text.as_str().unwrap()[2..], 16).unwrap();
    assert_eq!(number(&fault["address"]), number(&fault["arguments"]["arg0"]) + 4096);
    assert_eq!((&fault["lanes"], &fault["launch"]["number"]), (&"0-63".into(), &2.into()));
    assert_eq!(own_frames(&report), module_frames());
}

fn the_stack_is_read_behind_a_launcher() {
    let scratch = Scratch::new();
    scratch.stand_in("launcher", r#"exec "$@""#);
    assert_eq!(own_frames(&finding(triage_module(&["--launcher", "./launcher"], &scratch))), module_frames());

    scratch.stand_in("py-spy", "echo 'Error: Permission Denied' >&2");
    scratch.stand_in("launcher", r#"PATH=$PWD:$PATH exec "$@""#);
    let report = finding(triage_module(&["--launcher", "./launcher"], &scratch));
    let why = json!("The Python stack is unknown: Permission Denied.");
    assert!(report["unseen"].as_array().unwrap().contains(&why), "{report:#}");
}

fn a_hang_has_the_stack_of_the_thread_that_waits() {
    let mut running = triage(&[], BUGS).arg("hang").spawn();
    running.wait_for("launched");
    running.signal(Signal::INT);
    let report = running.wait().assert_code(1).json();
    assert_eq!(report["outcome"], "hang");
    let waits = format!("work bugs.py:{}", line_of(BUGS, "# waits for ever"));
    assert!(own_frames(&report).contains(&waits), "{report:#}");
}
