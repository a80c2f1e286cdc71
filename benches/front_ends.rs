//! Start, run, step and key latency at three sizes: bare MI, wavebreak, and each peer that is installed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::bare_mi::BareMi;
use crate::fixtures::{Fixtures, WAVEBREAK, cpu_milliseconds, median, memory, milliseconds, percentile, rounds};
use crate::screen::Screen;

const COLUMNS: [&str; 9] = ["start", "run", "placed", "next", "key", "key p99", "MB", "idle CPU ms/s", "bytes/step"];
const STEPS: usize = 10;
const BREAK: [&str; 4] = ["-ex", "set breakpoint pending on", "-ex", "break steps.hip:8"];
const LOCK: &str = "set scheduler-locking step\r";

type Figures = Vec<(&'static str, f64)>;

struct FrontEnd {
    name: &'static str,
    words: Vec<&'static str>,
    term: &'static str,
    /// Typed once it is up. `WAVES` stands for the program's argument.
    setup: &'static [&'static str],
    /// The gutter of the current line.
    marker: &'static str,
}

fn front_ends() -> Vec<FrontEnd> {
    let with_break = |start: &[&'static str]| [start, &BREAK, &["steps"]].concat();
    let typed = &["set breakpoint pending on\r", "break steps.hip:8\r", "set args WAVES\r"];
    let all = [
        FrontEnd {
            name: "wavebreak",
            words: with_break(&[WAVEBREAK]),
            term: "xterm-256color",
            setup: &[":set args WAVES\r"],
            marker: "▶",
        },
        FrontEnd {
            name: "rocgdb -tui",
            words: with_break(&["rocgdb", "-q", "-tui"]),
            term: "linux",
            setup: &typed[2..],
            marker: "> +\\d",
        },
        FrontEnd {
            name: "cgdb",
            words: with_break(&["cgdb", "-d", "rocgdb", "-q"]),
            term: "linux",
            setup: &typed[2..],
            marker: "─>",
        },
        FrontEnd {
            name: "ugdb",
            words: vec!["ugdb", "-q", "-n", "--log_dir", ".", "--gdb", "rocgdb", "steps"],
            term: "xterm-256color",
            setup: typed,
            marker: "\\d▶",
        },
        FrontEnd {
            name: "heretek",
            words: vec!["heretek", "--gdb-path", "rocgdb"],
            term: "xterm-256color",
            setup: &[
                "\x1b[20~",
                "i",
                "file steps\r",
                "set breakpoint pending on\r",
                "break steps.hip:8\r",
                "set args WAVES\r",
            ],
            marker: "^> +\\d",
        },
    ];
    all.into_iter()
        .filter(|front_end| {
            which::which(front_end.words[0]).inspect_err(|_| println!("{} is not installed", front_end.name)).is_ok()
        })
        .collect()
}

pub fn run(fixtures: &Fixtures) {
    fixtures.compile("tests/programs/steps.hip", &[]);
    let front_ends = front_ends();
    println!(
        "Times are in ms.\n\n| waves | front end | {} |\n|---|---|{}",
        COLUMNS.join(" | "),
        "---|".repeat(COLUMNS.len())
    );
    for waves in [64, 512, 9728] {
        let mut results = BTreeMap::<(usize, &str), Figures>::new();
        for _ in 0..rounds() {
            results.entry((0, "bare MI")).or_default().extend(floor(fixtures, waves, "scalars"));
            results.entry((0, "bare MI, no arguments")).or_default().extend(floor(fixtures, waves, "presence"));
            for (index, front_end) in front_ends.iter().enumerate() {
                results.entry((index + 1, front_end.name)).or_default().extend(front_end.measure(fixtures, waves));
            }
        }
        for ((_, name), figures) in results {
            let values = |column: &str| {
                figures.iter().filter(|(own, _)| *own == column).map(|(_, value)| *value).collect::<Vec<_>>()
            };
            let cells = COLUMNS
                .map(|column| if column == "key p99" { percentile(values("key"), 99) } else { median(values(column)) });
            println!(
                "| {waves} | {name} | {} |",
                cells.map(|value| if value.is_nan() { String::new() } else { format!("{value:.1}") }).join(" | ")
            );
        }
    }
}

/// `arguments` is `print frame-arguments` at the stops. Every front end leaves that at `scalars`.
fn floor(fixtures: &Fixtures, waves: usize, arguments: &str) -> Figures {
    let mut gdb = BareMi::start(fixtures);
    let at_stops = format!("-gdb-set print frame-arguments {arguments}");
    gdb.ask(&at_stops);
    for command in ["-file-exec-and-symbols steps", &format!("-exec-arguments {waves}"), "-break-insert -f steps.hip:8"]
    {
        gdb.ask(command);
    }
    let resume = |gdb: &mut BareMi, command| {
        gdb.settle();
        let began = Instant::now();
        gdb.send([command]);
        gdb.until("*stopped");
        (began, milliseconds(began, Instant::now()))
    };
    let (began, run) = resume(&mut gdb, "-exec-run");
    gdb.ask("-gdb-set print frame-arguments presence");
    assert_eq!(gdb.ask("-thread-info").matches("AMDGPU Wave").count(), waves);
    let mut figures = vec![("run", run), ("placed", milliseconds(began, Instant::now()))];
    gdb.ask(&at_stops);
    gdb.ask("-gdb-set scheduler-locking step");
    figures.extend((0..STEPS).map(|_| ("next", resume(&mut gdb, "-exec-next").1)));
    figures
}

impl FrontEnd {
    fn is_ours(&self) -> bool {
        self.name == "wavebreak"
    }

    /// Gives the screen, ready to run, and the time to its first frame.
    fn open(&self, fixtures: &Fixtures, waves: usize) -> (Screen, f64) {
        let mut screen = Screen::open(fixtures, self.term, &self.words);
        let start = milliseconds(screen.launched, screen.until(r"\S"));
        screen.until(r"\(gdb\)|r run");
        for keys in self.setup {
            screen.settle();
            screen.send(&keys.replace("WAVES", &waves.to_string()));
        }
        (screen, start)
    }

    fn measure(&self, fixtures: &Fixtures, waves: usize) -> Figures {
        let (run, next) = if self.is_ours() { ("r", "n") } else { ("run\r", "next\r") };
        let current = |step| format!(r"{}[^│;]*height \+= {};", self.marker, step + 1);
        let (mut screen, start) = self.open(fixtures, waves);
        let began = screen.finish_typing(run);
        let to_line = milliseconds(began, screen.until(&current(0)));
        let mut figures = vec![("start", start), ("run", to_line)];
        if self.is_ours() {
            figures.push((
                "placed",
                milliseconds(began, screen.until(&format!("GPU .* {} waves", indicatif::HumanCount(waves as u64)))),
            ));
        } else {
            screen.finish_typing(LOCK);
        }
        screen.settle();
        let bytes = screen.bytes_received;
        figures.extend((1..=STEPS).map(|step| ("next", screen.time(next, &current(step)))));
        screen.pause(Duration::from_millis(500));
        screen.settle();
        figures.push(("bytes/step", ((screen.bytes_received - bytes) / STEPS) as f64));
        if self.words[0] != "rocgdb" {
            let before = cpu_milliseconds(screen.pid());
            screen.pause(Duration::from_secs(1));
            figures.extend([
                ("idle CPU ms/s", cpu_milliseconds(screen.pid()) - before),
                ("MB", memory(screen.pid(), "VmHWM")),
            ]);
        }
        drop(screen);

        // Keys are typed while GDB is busy with a second run, in a session that they cannot spoil.
        let mut screen = self.open(fixtures, waves).0;
        let began = screen.finish_typing(run);
        screen.send(if self.is_ours() { ":" } else { "" });
        screen.pause(Duration::from_secs_f64(to_line / 4000.0));
        for count in (1..=40).take_while(|&count| count == 1 || milliseconds(began, Instant::now()) < to_line) {
            let typed = screen.send("@");
            figures.push(("key", milliseconds(typed, screen.until(&format!("(^|[│: ])@{{{count}}}")))));
            screen.pause(Duration::from_secs_f64(to_line / 60_000.0));
        }
        figures
    }
}
