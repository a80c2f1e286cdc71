//! The cases with known answers, under triage, with buffers packed as ROCm packs them and with each on its own.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::faults::check;
use crate::support::*;

const FOLDERS: [&str; 3] = ["tests/cases", "tests/cases/reported", "tests/cases/first-use"];

pub fn tests() -> Vec<Trial> {
    let files = FOLDERS.iter().flat_map(|folder| project_file(folder).read_dir().unwrap());
    let files = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "json"));
    files.flat_map(layouts).collect()
}

fn layouts(path: PathBuf) -> Vec<Trial> {
    let case: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    // A hang takes a core for its whole timeout, and the other tests of hangs have buffers apart.
    let is_hang = case["expect"]["/outcome"] == "hang";
    let (need, layouts) =
        if is_hang { (Need::EndlessKernel, &["packed"][..]) } else { (Need::Gpu, &["packed", "apart"][..]) };
    let test = |&layout: &&'static str| {
        let (name, path, case) =
            (format!("cases::{}::{layout}", path.file_stem().unwrap().display()), path.clone(), case.clone());
        trial(&name, &[need], move || check_case(&path, &case, layout == "packed"))
    };
    layouts.iter().map(test).collect()
}

fn check_case(path: &Path, case: &Value, is_packed: bool) {
    let words = |name: &str| case[name].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let program = compile_with(path.with_extension("hip"), &words("flags").chain(["-g"]).collect::<Vec<_>>());
    let run = wavebreak().args(["triage", "--json", "--timeout", "5"]).arg(program).args(words("args"));
    let run = run.env(PACKING_OFF, if is_packed { "0" } else { "1" });
    let run =
        case["env"].as_object().unwrap().iter().fold(run, |run, (name, value)| run.env(name, value.as_str().unwrap()));
    let outcome = run.run();
    let report = outcome.json();
    // A case of a wrong value has no expectations of triage, which must then see no fault in it.
    let no_fault = json!({"/outcome": "exited", "/faults": []});
    check(&report, case.get("packed").filter(|_| is_packed).or(case.get("expect")).unwrap_or(&no_fault));
    outcome.assert_code(i32::from(report["exit_code"] != 0 || !report["hip_error"].is_null()));
}
