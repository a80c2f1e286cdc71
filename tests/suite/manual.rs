//! The manual's examples show real output, and its links lead somewhere.
//!
//! In a `console` block, lines that start with `$ ` are commands. The others must occur in their output, in order.
//! `…` marks lines that were left out. Addresses and times may differ.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

pub fn tests() -> Vec<Trial> {
    let mut tests = trials![=> links_lead_somewhere, a_changed_or_reordered_line_is_noticed];
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned());
        for (number, block) in (1..).zip(blocks) {
            let name = format!("manual::{}_example_{number}", page.file_stem().unwrap().display());
            tests.push(trial(&name, &needs_of(&block), move || check_example(&block)));
        }
    }
    tests
}

fn pages() -> Vec<PathBuf> {
    let docs = project_file("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    itertools::sorted(docs.chain(["README.md", "CHANGELOG.md", "samples/README.md"].map(project_file))).collect()
}

fn needs_of(block: &str) -> Vec<Need> {
    let needs = [
        ("hipcc", Need::Gpu),
        ("--timeout", Need::EndlessKernel),
        ("mpirun", Need::Program("mpirun")),
        ("ulimit -c", Need::CoreFiles),
    ];
    let python = [("python ", Need::Gpu), ("python ", Need::GdbPython), ("python ", Need::Data(TRITON))];
    needs.into_iter().chain(python).filter(|(word, _)| block.contains(word)).map(|(_, need)| need).collect()
}

fn check_example(block: &str) {
    let (commands, shown): (Vec<_>, Vec<_>) = block.lines().partition(|line| line.starts_with("$ "));
    let script = itertools::join(commands.iter().map(|line| &line[2..]), "\n");
    let outcome = shell_beside_samples(&Scratch::new(), &format!("exec 2>&1\n{script}")).run();
    assert!(shown.iter().any(|line| *line != "…"), "the example shows no output");
    if let Some(line) = first_missing(&shown, &outcome.stdout) {
        panic!("the manual shows\n{line}\nbut the output is\n{}", outcome.stdout);
    }
}

fn first_missing<'a>(shown: &[&'a str], output: &str) -> Option<&'a str> {
    let varying = Regex::new(r"0x[0-9a-f]{9,}|[0-9.]+ m?s\b").unwrap();
    let stable = |line: &str| varying.replace_all(line.trim_end(), "#").into_owned();
    let mut output = output.lines().map(stable);
    shown.iter().copied().filter(|line| *line != "…").find(|line| !output.any(|real| real == stable(line)))
}

fn a_changed_or_reordered_line_is_noticed() {
    let output = "lanes 40-63\nat 0x7ffff7e53000\nran for 0.3 s\n";
    assert_eq!(first_missing(&["lanes 40-63", "…", "ran for 12 ms"], output), None);
    assert_eq!(first_missing(&["lanes 41-63"], output), Some("lanes 41-63"));
    assert_eq!(first_missing(&["ran for 0.3 s", "lanes 40-63"], output), Some("lanes 40-63"));
}

fn links_lead_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let mut checked = 0;
    for page in pages() {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let file = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let leads_somewhere = file.exists() && found.get(2).is_none_or(|name| has_heading(&file, name.as_str()));
            assert!(leads_somewhere, "{} has the broken link {}", page.display(), &found[0]);
            checked += 1;
        }
    }
    assert!(checked > 50);
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = std::fs::read_to_string(page).unwrap().to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    headings
        .map(|heading| heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-"))
        .any(|heading| heading == anchor)
}
