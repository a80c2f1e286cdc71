//! The cases with known answers. The answers are for waves of 64 lanes and precise memory.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};

use super::*;
use crate::faults::check;

const CASES: &str = "tests/cases";

pub fn tests() -> Vec<Trial> {
    let on_each_gpu = |path: PathBuf| {
        let name = format!("cases::{}", path.file_stem().unwrap().display());
        // On gfx942, other tests run each case at the level that it names.
        let is_new = format!("gfx942{}", read(&path)["flags"][0].as_str().unwrap());
        let tests = on_each(&[GFX942, GFX90A, GFX1100], &name, move |build| check_case(build, &path));
        tests.into_iter().filter(move |test| !test.name().ends_with(&is_new))
    };
    files().into_iter().flat_map(on_each_gpu).collect()
}

fn files() -> Vec<PathBuf> {
    let files = project_file(CASES).read_dir().unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|end| end == "json")).sorted().collect()
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// All the cases as one program, since a compile takes longer than a run. Its first argument names the case.
fn joined_source() -> PathBuf {
    let (mut headers, mut cases, mut calls) = (String::from("#include <cstring>\n"), String::new(), String::new());
    for path in files().iter().map(|path| path.with_extension("hip")) {
        let (name, text) = (path.file_stem().unwrap().display(), fs::read_to_string(&path).unwrap());
        headers.extend(text.split_inclusive('\n').filter(|line| line.starts_with("#include")));
        let body = text.trim_end().strip_suffix('}').unwrap().replace("main()", "main(int, char **)");
        cases += &format!("namespace {name} {{\n#line 1 {path:?}\n{body}return 0; }} }}\n");
        calls += &format!("if (!strcmp(argv[1], \"{name}\")) return {name}::main(argc - 1, argv + 1);\n");
    }
    let text =
        format!("{headers}{cases}#line 1 \"cases.hip\"\nint main(int argc, char **argv) {{\n{calls}return 2; }}\n");
    // Tests write it at the same time, and none may read half of it.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (file, source) = (tempfile::NamedTempFile::new_in(folder).unwrap(), folder.join("cases.hip"));
    fs::write(&file, text).unwrap();
    file.persist(&source).unwrap();
    source
}

fn check_case(build: Build, path: &Path) {
    let (case, name) = (read(path), path.file_stem().unwrap());
    let program = build.compile(joined_source());
    let Some(answers) = case.get("expect") else {
        return finds_the_wrong_value(build, &case, &program, name.to_str().unwrap());
    };
    let timeout = if answers["/outcome"] == "hang" { "1" } else { "60" };
    let run = build.wavebreak().args(["triage", "--json", "--no-record", "--timeout", timeout]).arg(program).arg(name);
    let run = run.args(case["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    let run =
        case["env"].as_object().unwrap().iter().fold(run, |run, (name, value)| run.env(name, value.as_str().unwrap()));
    let report = run.run().json();
    check(&report, &translated(build.gpu, answers));
    check_lanes(build, answers, &report["faults"][0]);
}

/// Leaves out the waves and lanes of a fault, which [`check_lanes`] compares.
fn translated(gpu: Gpu, answers: &Value) -> Value {
    let mut translated = answers.as_object().unwrap().clone();
    for pointer in ["wave", "lanes", "instructions/0/text"] {
        translated.remove(&format!("/faults/0/{pointer}"));
    }
    if let Some(kernel) = translated.get_mut("/faults/0/kernel") {
        *kernel = json!({"regex": format!("::{}$", kernel.as_str().unwrap())});
    }
    if !gpu.has_precise_memory {
        translated.remove("/xnack");
        translated.entry("/faults/0/certainty").and_modify(|certainty| *certainty = "likely".into());
    }
    if gpu.lanes == 32 {
        // Which waves fault depends on the lanes. Of a deadlock's waves, only the first spins.
        translated.retain(|pointer, _| !["/faults/0/waves", "/faults/0/address"].contains(&&**pointer));
        let doubled = translated.get("/waves").and_then(Value::as_u64).map(|waves| 2 * waves);
        if let Some(waves) = doubled {
            translated["/waves"] = waves.into();
            match translated.get_mut("/groups/1/waves") {
                Some(waiting) => *waiting = (waves - 1).into(),
                None => translated["/groups/0/waves"] = waves.into(),
            }
        }
    }
    translated.into()
}

/// The lanes must be exactly the bad ones of the wave that is shown.
fn check_lanes(Build { gpu, level }: Build, answers: &Value, fault: &Value) {
    let Some(lanes) = answers["/faults/0/lanes"].as_str() else { return };
    let wave = fault["wave"].as_str().unwrap();
    let Some(found) = fault["lanes"].as_str() else {
        // Only a replayed access is sure to keep its address.
        let is_replayed = gpu.has_precise_memory && answers["/xnack"] == "on";
        return assert!(!is_replayed && fault["why_no_addresses"].is_string(), "{level}: {fault:#}");
    };
    let (workgroup, of_wave) = gpu.work_items(wave, &format!("0-{}", gpu.lanes - 1));
    let expected = match answers["/faults/0/wave"].as_str() {
        Some(wave) => GFX942.work_items(wave, lanes),
        None => (workgroup, of_wave.clone()),
    };
    let expected = (expected.0, expected.1.into_iter().filter(|item| of_wave.contains(item)).collect());
    assert_eq!(gpu.work_items(wave, found), expected, "{fault:#}");
}

fn finds_the_wrong_value(build: Build, case: &Value, program: &Path, name: &str) {
    let (line, condition) = (&case["break"], case["find"].as_str().unwrap());
    let script = format!("tbreak {name}.hip:{line}\nrun\n:all-to-cursor\n:find {condition}\n:report");
    let outcome = build.wavebreak().script(&script).arg(program).arg(name).run();
    // The compiler may give the variable no place, which must not pass for a search that found nothing.
    if build.level != "-O0" && !outcome.status.success() {
        outcome.assert_stderr("value has been optimized out");
        return;
    }
    let found = &outcome.assert_code(0).reports()[0]["found"];
    let items = |found: &Value| build.gpu.work_items(found["wave"].as_str().unwrap(), found["lanes"].as_str().unwrap());
    let expected = GFX942.work_items(case["wave"].as_str().unwrap(), &case["lane"].to_string());
    assert_eq!(found.as_array().unwrap().iter().map(items).collect_vec(), [expected]);
}
