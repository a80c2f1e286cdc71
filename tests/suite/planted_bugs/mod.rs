//! Generated kernels with one bad access each, under `wavebreak triage`. No verdict may be confidently wrong.
//!
//! `WAVEBREAK_BUGS` sets how many are run, and `WAVEBREAK_SEED` the number of the first. With `--nocapture` the test
//! prints the table of `docs/performance.md`, and each verdict that was not right. `WAVEBREAK_ARCH` picks
//! another of the software GPU's architectures.

mod checks;
mod generate;
mod score;
mod values;

use std::ops::Range;
use std::sync::Mutex;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;
use checks::{bad_values_are_found_and_harmless_ones_are_not, quiet_overruns_are_found};
use generate::Bug;
use score::{Grade, Score};

/// One program holds this many bugs, since a compile takes longer than several runs.
const BUGS_PER_PROGRAM: u64 = 48;

pub fn tests() -> Vec<Trial> {
    trials![Need::Gpu => get_no_confident_wrong_verdict, quiet_overruns_are_found;
        Need::GdbPython => bad_values_are_found_and_harmless_ones_are_not;
        Need::Knobs => are_explained_on_gfx90a, are_explained_on_gfx1100; => wrong_answers_are_scored_as_wrong]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Mode {
    is_imprecise: bool,
    has_xnack: bool,
    /// Each buffer has pages of its own. By default ROCm packs them.
    is_unpacked: bool,
}

const DEFAULTS: Mode = Mode { is_imprecise: false, has_xnack: false, is_unpacked: false };

/// Any 16 bugs in a row cover every mode at both levels of optimisation.
fn mode_of(number: u64) -> Mode {
    Mode { is_imprecise: number & 8 != 0, has_xnack: number & 4 != 0, is_unpacked: number & 2 != 0 }
}

fn get_no_confident_wrong_verdict() {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let (first, count) = (setting("WAVEBREAK_SEED").unwrap_or(0), setting("WAVEBREAK_BUGS").unwrap_or(32));
    let faults = run_bugs(first, count, std::env::var("WAVEBREAK_ARCH").ok().as_deref(), &[]);
    let by_default = faults.iter().filter(|(number, _)| mode_of(*number) == DEFAULTS).map(|(_, score)| *score);
    let by_default = by_default.collect_vec();
    assert!(percent_right(&by_default, |score| score.line) >= 99.0, "{by_default:?}");
    assert!(percent_right(&by_default, |score| score.buffer) >= 90.0, "{by_default:?}");
    let precise = faults.iter().filter(|(number, score)| !mode_of(*number).is_imprecise && score.lost_its_address);
    let loads = precise.map(|(_, score)| *score).collect_vec();
    assert!(percent_right(&loads, |score| score.lanes) >= 75.0, "{loads:?}");
}

fn are_explained_on_gfx90a() {
    are_explained_on("gfx90a", &[]);
}

/// With no precise memory, a callee's store inside the caller's loops can need the second run.
fn are_explained_on_gfx1100() {
    run_bugs(0, 8, Some("gfx1100"), &[]);
    are_explained_on("gfx1100", &["--rerun"]);
}

fn are_explained_on(architecture: &str, options: &[&str]) {
    let scores = run_bugs(0, 8, Some(architecture), options).into_iter().map(|(_, score)| score).collect_vec();
    assert!(percent_right(&scores, |score| score.buffer) >= 75.0, "{scores:?}");
}

/// Gives the scores of those that fault, of which none may be wrong.
fn run_bugs(first: u64, count: u64, architecture: Option<&str>, options: &[&str]) -> Vec<(u64, Score)> {
    let starts = (first..first + count).step_by(BUGS_PER_PROGRAM as usize);
    let programs = Mutex::new(starts.map(|start| start..(start + BUGS_PER_PROGRAM).min(first + count)));
    let results = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                let next = || programs.lock().unwrap().next();
                std::iter::from_fn(next)
                    .flat_map(|numbers| run_program(numbers, architecture, options))
                    .for_each(|result| results.lock().unwrap().push(result));
            });
        }
    });
    let results = results.into_inner().unwrap();
    println!("{}", table(&results));

    let faults = results.iter().filter_map(|(number, score)| Some((*number, (*score)?))).collect_vec();
    let wrong = faults.iter().filter(|(_, score)| score.worst() == Grade::Wrong).collect_vec();
    assert!(wrong.is_empty(), "confidently wrong: {wrong:?}");
    assert!(faults.len() as u64 >= count / 2, "only {} of {count} bugs faulted", faults.len());
    faults
}

/// Gives each bug's score, or `None` if it did not fault.
fn run_program(numbers: Range<u64>, architecture: Option<&str>, options: &[&str]) -> Vec<(u64, Option<Score>)> {
    let on_gpu = |run: Run| architecture.into_iter().fold(run, |run, name| run.env("SOFTGPU_ARCH", name));
    let mut results = Vec::new();
    for (parity, level) in [(0, "-O0"), (1, "-O2")] {
        let numbers = numbers.clone().filter(|number| number % 2 == parity).collect_vec();
        let mut bugs = numbers.iter().copied().map(Bug::new).collect_vec();
        let (source, scratch) = (generate::program(&mut bugs), Scratch::new());
        scratch.write("bugs.hip", &source);
        on_gpu(Run::new("hipcc")).within(&scratch).args(["-g", level, "bugs.hip", "-o", "bugs"]).run().assert_code(0);
        for (number, bug) in numbers.into_iter().zip(&bugs) {
            let fault = triage(on_gpu(wavebreak()).within(&scratch), number, options);
            let score = fault.as_ref().map(|fault| Score::of(bug, fault));
            if let Some((score, fault)) = score.zip(fault).filter(|(score, _)| score.worst() != Grade::Right) {
                let (line, name) = (source.lines().nth(bug.line - 1).unwrap().trim(), bug.buffer().name);
                println!("bug {number} {level} {:?}: {score:?}", mode_of(number));
                println!("  `{name}` on line {}: {line}\n  {} {}", bug.line, fault["headline"], fault["sentences"]);
            }
            results.push((number, score));
        }
    }
    results
}

fn triage(run: Run, number: u64, options: &[&str]) -> Option<Value> {
    let Mode { is_imprecise, has_xnack, is_unpacked } = mode_of(number);
    let run = run
        .env("HSA_XNACK", u8::from(has_xnack).to_string())
        .env("HSA_DISABLE_FRAGMENT_ALLOCATOR", u8::from(is_unpacked).to_string())
        .args(["triage", "--json", "--no-record"])
        .args(options)
        .args(is_imprecise.then_some("--precise-memory=off"));
    run.args(["./bugs", &number.to_string()]).run().json()["faults"].get(0).cloned()
}

fn percent_right(scores: &[Score], part: fn(&Score) -> Grade) -> f64 {
    let wrong = scores.iter().filter(|score| part(score) != Grade::Right).count();
    100.0 - 100.0 * wrong as f64 / scores.len().max(1) as f64
}

fn table(results: &[(u64, Option<Score>)]) -> String {
    let modes = results.iter().map(|(number, score)| (mode_of(*number), *score)).into_group_map();
    let rows = modes.into_iter().sorted_by_key(|(mode, _)| *mode).map(|(mode, runs)| {
        let on = |is_on| if is_on { "on" } else { "off" };
        let (precise, xnack) = (on(!mode.is_imprecise), on(mode.has_xnack));
        let layout = if mode.is_unpacked { "unpacked" } else { "packed" };
        let scores = runs.iter().flatten().copied().collect_vec();
        let grades = [Grade::Right, Grade::Hedged, Grade::Unknown, Grade::Wrong];
        let counts =
            grades.map(|grade| scores.iter().filter(|score| score.worst() == grade).count()).iter().join(" | ");
        let parts: [fn(&Score) -> Grade; 3] = [|score| score.line, |score| score.buffer, |score| score.lanes];
        let shares = parts.map(|part| format!("{:.0}%", percent_right(&scores, part).floor())).join(" | ");
        let loads = scores.iter().filter(|score| score.lost_its_address).collect_vec();
        let recovered =
            format!("{} of {}", loads.iter().filter(|score| score.lanes == Grade::Right).count(), loads.len());
        format!(
            "| {precise} | {xnack} | {layout} | {} | {} | {counts} | {shares} | {recovered} |",
            runs.len(),
            scores.len()
        )
    });
    let header = "| Precise memory | XNACK | Layout | Runs | Faults | Right | Hedged | Unknown | Wrong | Line | Buffer | Lanes | Lost addresses found |";
    format!("{header}\n{}|\n{}", "|---".repeat(13), rows.format("\n"))
}

fn wrong_answers_are_scored_as_wrong() {
    let has_good_and_bad_lane = |bug: &Bug| bug.bad_indices(0).is_empty() && !bug.bad_indices(1).is_empty();
    let mut bugs = [(0..).map(Bug::new).find(has_good_and_bad_lane).unwrap()];
    generate::program(&mut bugs);
    let [bug] = &bugs;
    let offset = bug.bad_indices(1)[0] * bug.buffer().element.bytes;
    let score = |line: usize, name: &str, lanes: &str, certainty: &str, headline: &str| {
        let fault = json!({
            "headline": headline, "instructions": [{"line": line}], "line_certainty": certainty,
            "wave": "(0,0,0)/0", "wave_size": 64, "lanes": lanes, "lanes_certainty": certainty,
            "buffer": {"name": name, "offset": offset, "certainty": certainty},
        });
        Score::of(bug, &fault)
    };
    let all = |grade| Score { line: grade, buffer: grade, lanes: grade, lost_its_address: false };
    assert_eq!(score(bug.line, bug.buffer().name, "1", "exact", ""), all(Grade::Right));
    assert_eq!(score(1, "other", "0-1", "exact", ""), all(Grade::Wrong));
    assert_eq!(
        score(1, "other", "0-1", "likely", "Write, likely to `other`, perhaps at bugs.hip:1"),
        all(Grade::Hedged)
    );
    assert_eq!(
        score(1, "other", "1", "likely", "Likely host pointer: write to `other`, likely at bugs.hip:1").buffer,
        Grade::Wrong
    );
    assert_eq!(score(1, "other", "1", "likely", "Write, likely to `other`, in k at bugs.hip:1").line, Grade::Wrong);
}
