//! The generated bugs under `--check`, which must find those that do not fault by themselves, and nothing else.
//!
//! `WAVEBREAK_BUGS` and `WAVEBREAK_SEED` work as for the faults, and `--nocapture` prints the table's rows.

use itertools::Itertools;
use serde_json::{Value, json};

use super::generate::{self, Bug};
use super::score::{Grade, Score};
use super::values::{self, ValueBug};
use crate::support::*;

/// The numbers of the bugs to run at each level of optimisation.
fn levels(count: u64) -> [(Vec<u64>, &'static str); 2] {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (first, count) = (setting("WAVEBREAK_SEED").unwrap_or(0), setting("WAVEBREAK_BUGS").unwrap_or(count));
    [(0, "-O0"), (1, "-O2")]
        .map(|(parity, level)| ((first..first + count).filter(|it| it % 2 == parity).collect(), level))
}

fn build(source: &str, level: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("bugs.hip", source);
    Run::new("hipcc").within(&scratch).args(["-g", level, "bugs.hip", "-o", "bugs"]).run().assert_code(0);
    scratch
}

fn triage(scratch: &Scratch, kinds: &str, number: u64) -> Run {
    wavebreak().within(scratch).env(PACKING_OFF, "0").args([
        "triage",
        "--json",
        "--no-record",
        "--check",
        kinds,
        "./bugs",
        &number.to_string(),
    ])
}

/// `None` is a bug that was missed.
fn print_row(check: &str, grades: &[Option<Grade>]) {
    let columns = [Some(Grade::Right), Some(Grade::Hedged), Some(Grade::Unknown), Some(Grade::Wrong), None];
    let counts = columns.map(|grade| grades.iter().filter(|other| **other == grade).count());
    println!("| {check} | {} | {} |", grades.len(), counts.iter().join(" | "));
}

/// Only the bugs that a plain run gets away with count.
pub fn quiet_overruns_are_found() {
    let mut grades = Vec::new();
    for (mut numbers, level) in levels(32) {
        numbers.retain(|&number| Bug::new(number).check_that_finds_it().is_some());
        let mut bugs = numbers.iter().copied().map(Bug::new).collect_vec();
        let scratch = build(&generate::program(&mut bugs), level);
        for (&number, bug) in numbers.iter().zip(&bugs) {
            let is_quiet = || {
                Run::new("./bugs").within(&scratch).env(PACKING_OFF, "0").arg(number.to_string()).run().status.success()
            };
            let Some(kind) = bug.check_that_finds_it().filter(|_| is_quiet()) else { continue };
            let report = triage(&scratch, kind, number).run().json();
            let grade = report["faults"].get(0).map(|fault| Score::of(bug, fault).worst());
            if grade != Some(Grade::Right) {
                println!("bug {number} {level}: {grade:?}, {}", report["headline"]);
            }
            grades.push(grade);
        }
    }
    print_row("`memory`, `memory-before`", &grades);
    assert!(grades.len() >= 4 && !grades.contains(&None) && !grades.contains(&Some(Grade::Wrong)), "{grades:?}");
}

pub fn bad_values_are_found_and_harmless_ones_are_not() {
    let mut grades = Vec::new();
    for (numbers, level) in levels(12) {
        let (source, bugs) = values::program(&numbers);
        let scratch = build(&source, level);
        for (&number, bug) in numbers.iter().zip(&bugs) {
            let alone = Run::new("./bugs").within(&scratch).args([&number.to_string(), "good"]).run();
            triage(&scratch, "all,inf", number)
                .arg("good")
                .run()
                .assert_code(0)
                .assert_stderr(&alone.assert_code(0).stdout);

            let report = triage(&scratch, bug.kind, number).arg("bad").run().json();
            let grade = report["faults"].get(0).map(|fault| grade_value(bug, fault));
            if grade != Some(Grade::Right) {
                let line = source.lines().nth(bug.line - 1).unwrap();
                println!(
                    "bug {number} {level}: {grade:?}, line {}: {line}\n  {} {}",
                    bug.line, report["headline"], report["faults"][0]["sentences"]
                );
            }
            grades.push(grade);
        }
    }
    print_row("`nan`, `inf`", &grades);
    let right = grades.iter().filter(|grade| **grade == Some(Grade::Right)).count();
    assert!(
        right * 10 >= grades.len() * 8 && !grades.contains(&None) && !grades.contains(&Some(Grade::Wrong)),
        "{grades:?}"
    );
}

/// The line, the wave and the lane must all be those that made the value.
fn grade_value(bug: &ValueBug, fault: &Value) -> Grade {
    let (size, within) = (fault["wave_size"].as_u64().unwrap_or(64), bug.item % bug.workgroup_size);
    let wave = format!("({},0,0)/{}", bug.item / bug.workgroup_size, within / size);
    let seen = json!([
        fault["cause"],
        fault["instructions"][0]["line"],
        fault["wave"],
        fault["lanes"],
        fault["buffer"]["name"]
    ]);
    match seen == json!([bug.kind, bug.line, wave, (within % size).to_string(), "out"]) {
        true => Grade::Right,
        false if fault["value"]["origin"] == "unknown" => Grade::Unknown,
        false if fault["certainty"] == "exact" => Grade::Wrong,
        false => Grade::Hedged,
    }
}
