//! Follows each walk-through in `docs/` word for word: its shell commands, then its table of keys and sights.

use regex::Regex;

use crate::support::*;

pub fn tests() -> Vec<Trial> {
    let walk = |name| {
        let needs: &[Need] = match name {
            "hang" => &[Need::EndlessKernel],
            "job" => &[Need::Gpu, Need::Program("mpirun")],
            "python" => &[Need::Gpu, Need::GdbPython, Need::Data(TRITON)],
            _ => &[Need::Gpu],
        };
        trial(&format!("walkthroughs::{name}"), needs, move || follow(&format!("docs/walkthrough-{name}.md")))
    };
    ["fault", "hang", "wrong-value", "job", "python"].map(walk).into()
}

fn follow(page: &str) {
    let page = std::fs::read_to_string(project_file(page)).unwrap();
    let scratch = Scratch::new();
    let shell = |commands: &str| {
        let shell = shell_beside_samples(&scratch, &format!("set -e\n{commands}"));
        shell.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    };
    let blocks: Vec<_> = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();

    let mut terminal = shell(blocks[0]).terminal(140, 44);
    terminal.wait_for("r run");
    let input = Regex::new("<kbd>([^<]+)</kbd>|`([^`]+)`").unwrap();
    let steps: Vec<Vec<_>> =
        page.lines().filter(|line| line.starts_with("| <kbd>")).map(|line| line.split(" | ").collect()).collect();
    assert!(steps.len() >= 4);
    for cells in steps {
        for found in input.captures_iter(cells[0]) {
            match found.get(1).map(|key| key.as_str()) {
                Some(key) if key.len() > 1 => terminal.keys(&key.to_lowercase()),
                key => terminal.send(key.unwrap_or_else(|| found.get(2).unwrap().as_str())),
            };
        }
        for sight in input.captures_iter(cells[2]) {
            terminal.wait_for(&sight[2]);
        }
    }
    assert!(terminal.wait_for_exit().success());

    // The unattended command of each page fails, and prints what it found.
    for block in &blocks[1..] {
        let outcome = shell(block).run();
        let expected =
            page.split(block).nth(1).unwrap().split('`').find(|text| text.len() > 3 && !text.contains('\n')).unwrap();
        outcome.assert_code(1).assert_lacks("wavebreak: cannot");
        assert!(
            outcome.stdout.contains(expected) || outcome.stderr.contains(expected),
            "no {expected} in {}{}",
            outcome.stdout,
            outcome.stderr
        );
    }
}
