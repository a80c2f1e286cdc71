//! What users stored with release 0.1.0 still opens, and gives the same values.
//!
//! If one of these fails, read `tests/data/recordings/0.1.0/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

/// Fields that hold sentences, which may be reworded.
const PROSE: [&str; 8] = ["headline", "sentences", "sentence", "next", "explanation", "evidence", "failure", "reason"];

pub fn tests() -> Vec<Trial> {
    let for_each_file = |folder: &str, extension: &str, title: &str, test: fn(&str)| -> Vec<Trial> {
        let files = stored(folder).read_dir().unwrap().map(|file| file.unwrap().path());
        let files = files.filter(|file| file.extension().is_some_and(|found| found == extension));
        let names = files.map(|file| file.file_stem().unwrap().to_str().unwrap().to_owned());
        names.map(|name| trial(&format!("stored::{title}::{name}"), &[], move || test(&name))).collect()
    };
    let mut tests = trials![
        => merges_the_reports_of_ranks, reads_a_config_file_and_its_theme, only_added_fields_and_prose_may_differ;
        Need::Host => a_config_file_sets_up_the_debugger, restores_what_was_remembered
    ];
    tests.extend(for_each_file(".", "wbr", "reports_are_the_same", reports_are_the_same));
    tests.extend(for_each_file("checks", "script", "panes_show_the_same", panes_show_the_same));
    tests
}

fn stored(name: impl AsRef<Path>) -> PathBuf {
    project_file("tests/data/recordings/0.1.0").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(stored(name)).unwrap()
}

fn replay(name: &str, script: &str) -> Run {
    wavebreak().script(script).args(["replay", "--size", "160x50"]).arg(stored(format!("{name}.wbr")))
}

/// Names each value of `old` that is changed or lost in `new`. Of prose, only its loss counts.
fn differences(path: &str, old: &Value, new: &Value, prose: &[&str]) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let compare = |(key, old): (&String, &Value)| match new.get(key) {
                None => vec![format!("{path}/{key} is lost")],
                Some(new) if prose.contains(&key.as_str()) && !new.is_null() => Vec::new(),
                Some(new) => differences(&format!("{path}/{key}"), old, new, prose),
            };
            old.iter().flat_map(compare).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let pairs = old.iter().zip(new).enumerate();
            pairs.flat_map(|(index, (old, new))| differences(&format!("{path}/{index}"), old, new, prose)).collect()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!("{path} was {old}, and is {new}")],
    }
}

#[track_caller]
fn assert_none(differences: Vec<String>) {
    assert!(differences.is_empty(), "this differs from release 0.1.0:\n{}", differences.join("\n"));
}

fn only_added_fields_and_prose_may_differ() {
    let old = json!({"faults": [{"lanes": "3", "buffer": null, "headline": "A fault"}]});
    let count = |new| differences("", &old, &json!({"faults": new}), &PROSE).len();
    assert_eq!(count(json!([{"lanes": "3", "buffer": null, "headline": "Reworded", "added": 1}])), 0);
    assert_eq!(count(json!([{"lanes": "4", "buffer": {}, "headline": null}])), 3);
    assert_eq!(count(json!([{}])), 3);
    assert_eq!(count(json!([old["faults"][0], old["faults"][0]])), 1);
}

fn reports_are_the_same(name: &str) {
    let text = read(&format!("{name}.reports"));
    let old: Vec<Value> = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    let places: Vec<_> = (1..old.len()).map(|stop| stop.to_string()).chain(["end".into()]).collect();
    let script: String = places.iter().map(|place| format!(":seek {place}\n:report\n")).collect();
    let outcome = replay(name, &script).run();
    assert!(outcome.assert_code(0).stderr.is_empty(), "replay has a complaint\n{outcome}");
    let new = outcome.reports();
    assert_eq!(new.len(), old.len());
    let compare = |index: usize| differences(&format!("stop {}: ", places[index]), &old[index], &new[index], &PROSE);
    assert_none((0..old.len()).flat_map(compare).collect());

    let one_more_stop = replay(name, &format!(":seek {}", old.len())).run();
    one_more_stop.assert_code(1);
}

fn panes_show_the_same(name: &str) {
    replay(name, &read(&format!("checks/{name}.script"))).run().assert_code(0);
}

fn merges_the_reports_of_ranks() {
    let new = wavebreak().args(["merge", "--json"]).arg(stored("triage.d")).run().assert_code(1).json();
    let old = serde_json::from_str(&read("triage.d.json")).unwrap();
    assert_none(differences("", &old, &new, &["text"]));
}

fn home_with_config() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("home/.config/wavebreak/config.toml", read("home/config.toml"));
    scratch.write("home/.config/wavebreak/themes/mine.toml", read("home/mine.toml"));
    scratch
}

fn reads_a_config_file_and_its_theme() {
    let script = ":seek end\n:key ctrl-b alt-left\n:layout src\n:state\n:screenshot a.svg\n:screenshot a.txt";
    let outcome = replay("values", script).within(&home_with_config()).run();
    assert_eq!(outcome.assert_code(0).json()["focus"]["lane"], 9);
    let picture = outcome.scratch.read("a.svg");
    assert!(picture.contains("#010203") && picture.contains("#a1b2c3"), "the theme's colours are missing");
    assert!(outcome.scratch.read("a.txt").is_ascii());
}

fn a_config_file_sets_up_the_debugger() {
    let scratch = home_with_config();
    let source = "int main(void) {\n\treturn 0;\n}\n";
    scratch.write("moved/app.c", source);
    let built = scratch.write("built/app.c", source);
    let map = format!("-ffile-prefix-map={}=/build/app", scratch.path("built").display());
    let program = compile_with(built, &["-g", &map]);
    let run = || wavebreak().within(&scratch).script("show prompt\nbreak main\nrun\n:screen").arg(&program).run();
    run().assert_code(0).assert_stderr("\"(mine)\"").assert_stdout(&format!("2 {:7}return 0;", ""));
    run().assert_code(0);
    assert_eq!(scratch.path("home/.local/state/wavebreak/recordings").read_dir().unwrap().count(), 1);
}

/// Leaving writes the file again from the session, so whatever was not restored is missing from it.
fn restores_what_was_remembered() {
    let (scratch, program) = (Scratch::new(), compile("tests/programs/host.c").canonicalize().unwrap());
    let file = format!("home/.local/state/wavebreak/programs{}/remembered.json", program.display());
    scratch.write(&file, read("home/remembered.json"));
    let mut terminal = wavebreak().within(&scratch).args(["--gdb", "gdb"]).arg(&program).terminal(160, 50);
    terminal.wait_for("2 breakpoints").keys("r").wait_for("#0 multiply").wait_for_match(r"left \* 7 +14 ");
    assert!(terminal.send("iquit 0\r").wait_for_exit().success());

    let mut old: Value = serde_json::from_str(&read("home/remembered.json")).unwrap();
    old["remembered"]["history"].as_array_mut().unwrap().push("quit 0".into());
    let new: Value = serde_json::from_str(&scratch.read(&file)).unwrap();
    assert_none(differences("", &old["remembered"], &new["remembered"], &[]));
}
