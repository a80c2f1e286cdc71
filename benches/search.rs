//! `:find` over 512 waves, beside the fastest way known with bare MI: a Python loop over a known address.

use std::time::Instant;

use crate::bare_mi::BareMi;
use crate::screen::Screen;
use crate::workshop::{WAVEBREAK, Workshop, median, milliseconds, rounds};

pub fn run(workshop: &Workshop) {
    workshop.compile("samples/softmax.hip", &[]);
    let (floor, ours): (Vec<_>, Vec<_>) = (0..rounds()).map(|_| (floor(workshop), ours(workshop))).unzip();
    let (floor, ours) = (median(floor), median(ours));
    println!(
        "isnan(p): floor {floor:.1} ms, wavebreak {ours:.1} ms from the key to the screen, ratio {:.2}",
        ours / floor
    );
}

fn ours(workshop: &Workshop) -> f64 {
    let mut screen =
        Screen::open(workshop, "xterm-256color", &[WAVEBREAK, "-ex", "break softmax.hip:24", "-ex", "run", "softmax"]);
    screen.until("all 512 waves");
    screen.pause(std::time::Duration::from_millis(500));
    screen.time("Fisnan(p)\r", "1 lane in 1 of 512 waves")
}

fn floor(workshop: &Workshop) -> f64 {
    let mut gdb = BareMi::start(workshop);
    gdb.ask("-file-exec-and-symbols softmax");
    gdb.ask("-break-insert -f softmax.hip:24");
    gdb.send(["-exec-run"]);
    gdb.until("*stopped");
    gdb.ask("-thread-info");
    // The lanes' copies of a variable lie side by side in the wave's private memory.
    let reply = gdb.ask("-data-evaluate-expression &p");
    let offset =
        u64::from_str_radix(reply.split("#0x").nth(1).unwrap().trim_end().trim_end_matches('"'), 16).unwrap() * 64;
    let lanes = format!("gdb.parse_and_eval('(char(*)[256])private_wave#{offset}')");
    let has_nan = "any(x != x for x in memoryview(lanes.dereference().bytes).cast('f'))";
    let search = format!(
        "(lambda lanes: [t.num for t in gdb.selected_inferior().threads() if t.name == 'softmax' and t.ptid[1] == 1 and not t.switch() and {has_nan}])({lanes})"
    );
    gdb.settle();
    let began = Instant::now();
    gdb.send([format!(r#"-interpreter-exec console "python print('hits', len({search}))""#)]);
    let hits = gdb.until("~\"hits");
    let took = milliseconds(began, Instant::now());
    assert!(hits.contains("hits 1\\n"), "{hits}");
    took
}
