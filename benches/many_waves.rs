//! What a stop and each verdict ask of GDB as the waves grow, and how long the hang verdict and merged stacks take.
//!
//! On hardware each read crosses PCIe and each resume restarts every queue, so the counts say more than the times.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::fixtures::{Fixtures, WAVEBREAK, median, milliseconds, rounds};
use crate::screen::Screen;

/// Its arguments are the number of waves, and what they do once all have started.
const PROGRAM: &str = r#"
#include <hip/hip_runtime.h>
#include <cstdio>
#include <unistd.h>
__device__ __attribute__((noinline)) void wait_in_call(volatile int *flags) {
  while (flags[2] == 0) __builtin_amdgcn_s_sleep(1);
}
__global__ void waves(volatile int *flags, int *out, int kind) {
  if (threadIdx.x == 0) atomicAdd((int *)flags, 1);
  if (kind == 'c') wait_in_call(flags);
  while (flags[1] == 0 || blockIdx.x > 0) __builtin_amdgcn_s_sleep(1);
  out[(1 << 28) + threadIdx.x] = 1;
}
int main(int, char **argv) {
  int count = atoi(argv[1]), *flags, *out;
  if (hipHostMalloc(&flags, 12) || hipMemset(flags, 0, 12) || hipMalloc(&out, 256)) return 2;
  waves<<<count, 64>>>(flags, out, argv[2][0]);
  while (*(volatile int *)flags < count) usleep(1000);
  fprintf(stderr, "%d started\n", count);
  flags[1] = argv[2][0] == 'f';
  return hipDeviceSynchronize();
}
"#;

pub fn run(fixtures: &Fixtures) {
    fixtures.compile(fixtures.write("waves.hip", PROGRAM), &["-O2"]);
    fixtures.compile("tests/programs/steps.hip", &[]);
    println!("| Work | Waves | Commands | Resumes | Lists of all waves | Bytes of memory | kB from GDB | ms |");
    println!("|{}", "---|".repeat(8));
    for (work, measure) in [("a stop", stop as fn(&Fixtures, usize) -> f64), ("a fault", fault), ("a hang", hang)] {
        for waves in [64, 512, 8000] {
            let time = median((0..rounds().min(3)).map(|_| {
                std::fs::remove_file(fixtures.path("counted.wbr")).ok();
                measure(fixtures, waves)
            }));
            println!("| {work} | {waves} | {} | {time:.0} |", counts(fixtures));
        }
    }
    for (kind, place) in [("hang", "the kernel"), ("call", "a called function")] {
        let run = format!("run 9728 {kind} &");
        let mut screen = Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "-ex", &run, "waves"]);
        screen.until("9728 started");
        screen.send("\x03");
        screen.until("GPU .* 9,728 waves");
        let began = screen.finish_typing(":group stack\r");
        screen.until("by stack");
        let first = milliseconds(began, screen.until(r"\d waves +waves\.hip"));
        let all = milliseconds(began, screen.until(r"9,?728 waves +waves\.hip"));
        println!("\nmerged stacks of 9,728 waves in {place}: first groups in {first:.0} ms, all in {all:.0} ms");
    }
}

/// From the key `r` to a breakpoint, with all that the screen and the recording then fetch.
fn stop(fixtures: &Fixtures, waves: usize) -> f64 {
    let count = waves.to_string();
    let words = [WAVEBREAK, "--record", "counted.wbr", "-ex", "break steps.hip:8", "./steps", &count];
    let mut screen = Screen::open(fixtures, "xterm-256color", &words);
    screen.until("r run");
    let time = screen.time("r", &format!("GPU .* {} waves", indicatif::HumanCount(waves as u64)));
    screen.pause(std::time::Duration::from_secs(1));
    screen.settle();
    time
}

/// One wave faults among the others.
fn fault(fixtures: &Fixtures, waves: usize) -> f64 {
    triage(fixtures, waves, "fault")
}

fn hang(fixtures: &Fixtures, waves: usize) -> f64 {
    triage(fixtures, waves, "hang")
}

/// From the moment at which all waves have started, to triage's end.
fn triage(fixtures: &Fixtures, waves: usize, outcome: &str) -> f64 {
    let mut triage = fixtures.command(WAVEBREAK);
    triage.args(["triage", "--json", "--record", "counted.wbr", "./waves", &waves.to_string(), outcome]);
    let mut triage = triage.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut errors = BufReader::new(triage.stderr.take().unwrap()).lines();
    assert!(errors.any(|line| line.unwrap().ends_with(" started")));
    let began = Instant::now();
    if outcome == "hang" {
        rustix::process::kill_process(rustix::process::Pid::from_child(&triage), rustix::process::Signal::INT).unwrap();
    }
    let report: serde_json::Value = serde_json::from_slice(&triage.wait_with_output().unwrap().stdout).unwrap();
    let time = milliseconds(began, Instant::now());
    assert!(report["outcome"] == outcome && report["waves"] == waves, "{report:#}");
    assert!(outcome != "hang" || report["groups"][0]["activity"] == "spinning", "{report:#}");
    time
}

/// Counts from the command that runs the program on. The recording may be cut off.
fn counts(fixtures: &Fixtures) -> String {
    let mut text = Vec::new();
    zstd::stream::copy_decode(&std::fs::read(fixtures.path("counted.wbr")).unwrap()[..], &mut text).ok();
    let text = &text[text.find("-exec-run").unwrap()..];
    let lengths = |pattern| Regex::new(pattern).unwrap().find_iter(text).map(|it| it.len()).collect::<Vec<_>>();
    let [commands, resumes, lists] = [r"(?m)^\d+ 0 < \d+\^", r"(?m)^\d+ 0 < \d+\^running", r"\^done,threads=\["]
        .map(|pattern| lengths(pattern).len());
    let memory: usize = lengths(r#"contents="[0-9a-f]*"#).iter().map(|length| (length - "contents=\"".len()) / 2).sum();
    let received = lengths(r"(?m)^\d+ 0 < .*").iter().sum::<usize>() / 1000;
    format!("{commands} | {resumes} | {lists} | {memory} | {received}")
}
