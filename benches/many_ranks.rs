//! Opening a generated recording of 1,024 ranks, and keys in it.

use crate::fixtures::{Fixtures, WAVEBREAK, median, memory, milliseconds, percentile};
use crate::screen::Screen;

#[path = "../tests/suite/job_recording.rs"]
mod job_recording;

const RANKS: usize = 1024;

pub fn run(fixtures: &Fixtures) {
    println!("Times are in ms, from a key to its frame: the median, then the slowest.\n");
    println!(
        "| waves in a rank | ranks listed | open | select a rank | expand | scroll | regroup | MB |\n|{}",
        "---|".repeat(8)
    );
    // A session lists the selected rank, and counts the rest. After a step of all ranks, all are listed.
    for (waves, listed) in [(9728, 8), (64, RANKS), (512, RANKS)] {
        fixtures.write("job.wbr", job_recording::generate(RANKS, waves, listed));
        let mut screen = Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "replay", "job.wbr"]);
        let open = milliseconds(screen.launched, screen.until("ranks 0-1022"));
        let mut time = |keys: &[&str]| {
            let times: Vec<_> = keys.iter().map(|keys| screen.time_frame(keys)).collect();
            format!("{:.1}, {:.1}", median(times.clone()), percentile(times, 100))
        };
        let select = time(&["'", "'", "'", ";", ";"]);
        time(&[":pane waves\r", "\x1b[H", "j"]);
        let expand = time(&[" "; 5]);
        let scroll = time(&["j", "\x1b[6~", "\x1b[6~", "G", "\x1b[H"]);
        let regroup = time(&["b"; 5]);
        let memory = memory(screen.pid(), "VmHWM");
        println!("| {waves} | {listed} | {open:.0} | {select} | {expand} | {scroll} | {regroup} | {memory:.0} |");
    }
}
