//! Seeded text makes the round trip through a real GDB, and never becomes a second command or shell syntax.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use fastrand::Rng;
use itertools::Itertools;

use crate::support::*;

const MIRROR: &str = "tests/programs/echo_start.c";
const SYNTAX: [&str; 26] = [
    " ",
    "\t",
    "\n",
    "\r",
    "'",
    "\"",
    "\\",
    "$HOME",
    "$(touch hit)",
    "`touch hit`",
    ";",
    "&",
    "|",
    ">hit",
    "*",
    "~",
    "#",
    "!",
    "=",
    "--thread 1",
    "\n-gdb-exit\n",
    "\\n",
    "%s",
    "é",
    "漢",
    "word",
];

pub fn tests() -> Vec<Trial> {
    let debuggers = [("gdb", Need::Host), ("rocgdb", Need::Gpu)];
    let tests = debuggers.into_iter().flat_map(|(gdb, need)| {
        let needs = [Need::Host, need];
        [
            trial(&format!("quoting::arguments_environment_and_paths_in_{gdb}"), &needs, move || launches(gdb)),
            trial(&format!("quoting::expressions_in_{gdb}"), &needs, move || expressions(gdb)),
        ]
    });
    tests.collect()
}

fn any_bytes(random: &mut Rng) -> BString {
    let piece = |random: &mut Rng| match random.u8(..4) {
        0 => vec![random.u8(1..)],
        _ => random.choice(SYNTAX).unwrap().into(),
    };
    (0..random.u8(..6)).flat_map(|_| piece(random)).collect_vec().into()
}

fn os(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

fn launches(gdb: &str) {
    for seed in 0..6 {
        let (mut random, scratch) = (Rng::with_seed(seed), Scratch::new());
        let mut name = |start: &str| [start.as_bytes(), &any_bytes(&mut random).replace("/", "")].concat();
        let (folder, program) = (scratch.path(os(&name("folder"))), scratch.path(os(&name("a program"))));
        std::fs::create_dir(&folder).unwrap();
        std::fs::hard_link(compile(MIRROR), &program).or_else(|_| copy(&compile(MIRROR), &program)).unwrap();
        let arguments = (0..30).map(|_| any_bytes(&mut random)).collect_vec();
        let variable = |index| [format!("MIRROR_{index:02}=").as_bytes(), &any_bytes(&mut random)].concat().into();
        let variables: Vec<BString> = (0..30).map(variable).collect();

        let run = wavebreak().within(&scratch).script("run\n:assert /exit_code = 0").args(["--gdb", gdb]);
        let run = variables.iter().fold(run, |run, variable| run.arg("--env").arg(os(variable)));
        let run = run.env("MIRROR", scratch.path("seen")).arg("--cwd").arg(&folder).arg(program);
        run.args(arguments.iter().map(|argument| os(argument))).run().assert_code(0);

        let seen = std::fs::read(scratch.path("seen")).unwrap();
        let mut seen = seen[..seen.len() - 1].split_str("\0").map(BString::from).collect_vec();
        seen[1 + arguments.len()..].sort();
        let given = [&[folder.canonicalize().unwrap().as_os_str().as_bytes().into()], &arguments[..], &variables];
        for pair in seen.iter().zip_longest(&given.concat()) {
            assert!(pair.clone().both().is_some_and(|(seen, given)| seen == given), "seed {seed}: {pair:?}");
        }
        assert!(!scratch.path("hit").exists() && !folder.join("hit").exists());
    }
}

/// A file that we wrote could be "text busy": another test's fork may still hold it open.
fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    std::process::Command::new("cp").args([from, to]).status().map(drop)
}

/// GDB measures a string, as a console command, a watch and a breakpoint's condition.
fn expressions(gdb: &str) {
    let mut random = Rng::with_seed(1);
    let mut script = format!("break echo_start.c:{}\nrun\n", mark(MIRROR, "open"));
    let mut conditions = Vec::new();
    for index in 0..12 {
        let text = (0..6).map(|_| random.choice(SYNTAX).unwrap()).join("");
        let literal = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
        let (size, value) = (format!("sizeof(\"{literal}\") + {index}000"), text.len() + 1 + index * 1000);
        script += &format!(
            "print {size}\n:expect = {value}\n:pane values\n:zoom\n:watch {size}\n:expect {value} \n:unwatch {size}\n:zoom\n\
             :pane source\n:break-if {size} > 0\n:state\n"
        );
        conditions.push(format!("{size} > 0"));
    }
    let outcome = wavebreak().script(&script).args(["--gdb", gdb]).arg(compile(MIRROR)).run();
    let states = outcome.assert_code(0).reports();
    assert_eq!(
        states.iter().map(|state| state["breakpoints"][0]["condition"].as_str().unwrap()).collect_vec(),
        conditions
    );
    assert!(!outcome.scratch.path("hit").exists());
}
