//! Ten thousand stops: memory while stepping, going back, a held key, and the recording's size, opening and seeking.

use std::time::{Duration, Instant};

use crate::fixtures::{Fixtures, WAVEBREAK, median, memory, milliseconds, percentile};
use crate::screen::Screen;

pub fn run(fixtures: &Fixtures) {
    let stops: usize = std::env::var("WAVEBREAK_STOPS").ok().and_then(|stops| stops.parse().ok()).unwrap_or(10_000);
    fixtures.compile("tests/programs/endless.hip", &[]);
    let steps = |count| "stepi\n".repeat(count);
    let (first, rest) = (steps(stops / 5), steps(stops - stops / 5 - 1));
    fixtures.write("steps.script", format!("tbreak spin\nrun\n{first}shell touch fifth\n{rest}shell touch end\n"));
    let words = [WAVEBREAK, "--script", "steps.script", "--record", "long.wbr", "endless"];
    let mut live = Screen::open(fixtures, "xterm-256color", &words);
    let [early, late] = ["fifth", "end"].map(|mark| {
        while !fixtures.path(mark).exists() {
            live.pause(Duration::from_millis(100));
        }
        memory(live.pid(), "VmHWM")
    });
    let back: Vec<_> = (1..=40).map(|back| live.time("<", &format!("stop +{} of", stops - back))).collect();
    println!("{stops} stops; peak memory {early:.1} MB after a fifth, and {late:.1} MB at the end");
    println!(
        "`<` in the live session takes {:.1} ms at first, then {:.1} ms, at most {:.1}",
        back[0],
        median(back.clone()),
        percentile(back.clone(), 100)
    );
    drop(live);
    println!("the recording has {:.1} MB", fixtures.path("long.wbr").metadata().unwrap().len() as f64 / 1e6);

    let mut screen = Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "replay", "long.wbr"]);
    let open = milliseconds(screen.launched, screen.until(&format!("of {stops}")));
    let seeks: Vec<_> = (1..=20)
        .map(|turn| turn * 3571 % stops)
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
