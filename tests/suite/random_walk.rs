//! A seeded random walk. After each action, our threads, focus and breakpoints must be GDB's own.
//!
//! `WAVEBREAK_WALK` sets the number of actions, and `WAVEBREAK_SEED` the first seed.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::Value;

use crate::support::*;

/// A longer walk is made of several sessions.
const ACTIONS_PER_SESSION: usize = 500;
/// The smallest screen that shows the threads beside the source.
const SIZE: &str = "100x30";

pub fn tests() -> Vec<Trial> {
    trials![Need::Host => among_host_threads, naming_the_selected_thread_goes_to_its_innermost_frame; Need::Gpu => among_waves]
}

fn among_host_threads() {
    let program = compile_with("tests/programs/walk.c", &["-g", "-O0", "-pthread"]);
    walk("host", 200, |options| wavebreak().args(options).args(["--gdb", "gdb", "--size", SIZE]).arg(&program));
}

fn among_waves() {
    let program = compile("samples/reduce.hip");
    walk("waves", 100, |options| wavebreak().args(options).args(["--size", SIZE]).arg(&program).arg("2"));
}

fn naming_the_selected_thread_goes_to_its_innermost_frame() {
    let run = wavebreak().script("break multiply\nrun\nup\nthread 1\n:state").args(["--gdb", "gdb"]);
    assert_eq!(run.arg(compile("tests/programs/host.c")).run().assert_code(0).json()["focus"]["frame"], 0);
}

fn walk(name: &str, usual_length: usize, session: impl Fn(&[&OsStr]) -> Run) {
    let setting = |name| std::env::var(name).ok().map(|number| number.parse().unwrap());
    let length = setting("WAVEBREAK_WALK").unwrap_or(usual_length);
    for (seed, done) in (setting("WAVEBREAK_SEED").unwrap_or(1)..).zip((0..length).step_by(ACTIONS_PER_SESSION)) {
        let mut random = Rng::with_seed(seed as u64);
        let actions = (done..length).take(ACTIONS_PER_SESSION).map(|_| any_action(&mut random)).collect_vec();
        let steps = actions.iter().map(|action| format!("{action}\n:state\ninfo truth\n")).join("");
        let oracle = project_file("tests/programs/walk.py");
        let script = format!("source {}\npython revive()\n{steps}", oracle.display());
        let recording = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("walk-{name}-{seed}.wbr"));
        std::fs::remove_file(&recording).ok();
        let run = session(&["--record".as_ref(), recording.as_os_str()]);
        let outcome = run.script(&script).deadline(Duration::from_secs(1200)).run();
        let ours = outcome.reports();
        let truths = std::fs::read_to_string(outcome.scratch.path("truth.jsonl")).unwrap_or_default();
        let truths = truths.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect_vec();
        let differences = ours.iter().zip(&truths).enumerate().filter_map(|(step, (ours, truth))| {
            let recent = &actions[step.saturating_sub(3)..=step];
            Some(format!("seed {seed}, step {step}, after {recent:?}: {}", difference(ours, truth)?))
        });
        let differences = differences.take(3).join("\n");
        assert!(differences.is_empty(), "{differences}\nwavebreak replay {}", recording.display());
        assert!(outcome.status.success(), "seed {seed}:\n{}", outcome.stderr.lines().tail(70).join("\n"));
        assert_eq!((ours.len(), truths.len()), (actions.len(), actions.len()));
        assert!(truths.iter().filter(|truth| truth["threads"].is_null()).count() <= actions.len() / 10);
        let is_eventful = |state: &&Value| {
            let placed = items(&state["threads"]).iter().filter(|thread| thread["pc"].is_string());
            placed.count() > 1 && !items(&state["breakpoints"]).is_empty()
        };
        assert!(ours.iter().filter(is_eventful).count() > actions.len() / 5, "seed {seed} had little to compare");
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// A thread's place may be unknown to us, but never wrong.
fn difference(ours: &Value, truth: &Value) -> Option<String> {
    let differs = |part: &str| Some(format!("our {part}: {}\n  GDB's: {}", ours[part], truth[part]));
    if ours["breakpoints"] != truth["breakpoints"] {
        return differs("breakpoints");
    }
    // GDB has none of these while the process is dying.
    let (places, focus) = (truth["threads"].as_object()?, truth["focus"].as_object()?);
    let threads = items(&ours["threads"]);
    let is_true = |thread: &Value| {
        let place = places.get(&thread["id"].to_string());
        thread["running"] == false && place.is_some_and(|pc| thread["pc"].is_null() || thread["pc"] == *pc)
    };
    if threads.len() != places.len() || !threads.iter().all(is_true) {
        return differs("threads");
    }
    focus.iter().any(|(name, value)| ours["focus"][name] != *value).then(|| differs("focus"))?
}

/// What may be refused is done with keys, since a refused line would end the script.
fn any_action(random: &mut Rng) -> String {
    let typed = |line: &str| format!(":pane console\n:type {line}\n:key enter\n:pane source");
    let function = random.choice(["reduce", "combine"]).unwrap();
    let (thread, frame) = (random.u8(1..12), random.u8(..3));
    let mut one_of = |choices: &str| random.choice(choices.split('|').collect_vec()).unwrap().to_owned();
    match &*one_of("step|step|step|step|go|go|select|select|select|console|mark|break|change|change|revive") {
        "step" => format!(":key {}\n:wait stop", one_of("n|n|s|s|N|S|f|j a")),
        "go" => {
            let keys = one_of(":key c|:key c|:key C|:key j A");
            format!("{}\n:wait stop\npython revive()", if thread < 3 { typed("c") } else { keys })
        }
        "select" => format!(":key {}", one_of("]|]|[|u|u|d|.|,|!|L")),
        "console" => typed(&one_of(&format!("t {thread}|t {thread}|f {frame}|up|lane {thread}|n|si"))) + "\n:wait stop",
        "mark" => format!(":key {}", one_of("space|j space|k space|j j t")),
        "break" => one_of(&format!("break {function}|tbreak {function}|:break {function}|break combine if left > 2")),
        "change" if frame == 0 => typed(&one_of("disable $bpnum|enable|cond $bpnum|d $bpnum|d|ignore $bpnum 2")),
        "change" => format!(":pane breakpoints\n:key {}\n:pane source", one_of("space|j space|x|j x|k x")),
        _ if thread == 1 => one_of("kill\npython revive()|python forget_addresses()\ntbreak reduce\nrun")
            .replace("kill", &typed("kill")),
        _ => "python revive()".into(),
    }
}
