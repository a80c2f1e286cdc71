//! Ten thousand stops: memory while stepping, a held key, and the recording's size, opening and seeking.

use std::time::{Duration, Instant};

use crate::fixtures::{Fixtures, WAVEBREAK, median, memory, milliseconds, percentile};
use crate::screen::Screen;

const STOPS: usize = 10_000;

pub fn run(fixtures: &Fixtures) {
    fixtures.compile("tests/programs/endless.hip", &[]);
    let steps = |count| "stepi\n".repeat(count);
    let show_memory = "shell grep VmHWM /proc/$(ps -o ppid= $PPID | tr -d ' ')/status >>memory\n";
    fixtures.write(
        "steps.script",
        format!("tbreak spin\nrun\n{}{show_memory}{}{show_memory}", steps(STOPS / 5), steps(STOPS - STOPS / 5 - 1)),
    );
    let took = crate::fixtures::timed(fixtures.command(WAVEBREAK).args([
        "--script",
        "steps.script",
        "--record",
        "long.wbr",
        "endless",
    ]));
    let peaks = std::fs::read_to_string(fixtures.path("memory")).unwrap();
    let peaks: Vec<_> =
        peaks.lines().map(|line| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0).collect();
    let size = fixtures.path("long.wbr").metadata().unwrap().len() as f64 / 1e6;
    println!(
        "{STOPS} stops in {:.0} s; peak memory {:.1} MB after {} and {:.1} MB at the end; recording {size:.1} MB",
        took / 1000.0,
        peaks[0],
        STOPS / 5,
        peaks[1]
    );

    let mut screen = Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "replay", "long.wbr"]);
    let open = milliseconds(screen.launched, screen.until(&format!("of {STOPS}")));
    let seeks: Vec<_> = (1..=20)
        .map(|turn| turn * 3571 % STOPS)
        .map(|stop| screen.time(&format!(":seek {stop}\r"), &format!("stop +{stop} of")))
        .collect();
    println!(
        "opens in {open:.0} ms, in {:.0} MB; a seek takes {:.0} ms, at most {:.0}",
        memory(screen.pid(), "VmHWM"),
        median(seeks.clone()),
        percentile(seeks, 100)
    );

    fixtures.compile("samples/reduce.hip", &[]);
    let mut screen =
        Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "-ex", "tbreak reduce", "-ex", "run", "reduce", "2432"]);
    screen.until("GPU .* 9,728 waves");
    screen.settle();
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(5) {
        screen.send("n");
        screen.pause(Duration::from_millis(30));
    }
    let released = Instant::now();
    screen.pause(Duration::from_secs(3));
    println!(
        "after `n` is held for 5 s at 9,728 waves, the screen is still {:.0} ms after the last key",
        milliseconds(released, screen.latest())
    );
}
