//! `:find` over 512 waves, beside the fastest way known with bare MI: one Python loop that dumps the variable.

use std::time::Instant;

use crate::bare_mi::BareMi;
use crate::fixtures::{Fixtures, WAVEBREAK, median, milliseconds, rounds};
use crate::screen::Screen;

pub fn run(fixtures: &Fixtures) {
    fixtures.compile("samples/softmax.hip", &[]);
    let floor = median((0..rounds()).map(|_| floor(fixtures)));
    println!("One Python loop that dumps `p` takes {floor:.1} ms. From the key to the screen:\n");
    for (condition, found) in [
        ("isnan(p)", "1 lane in 1"),
        ("(int)score > 50", "1 lane in 1"),
        ("threadIdx.x == 101 && blockIdx.x == 3", "1 lane in 1"),
        ("threadIdx.x % 64 == 5", "512 lanes in 512"),
        ("scores[i] > 50", "1 lane in 1"),
    ] {
        let ours = median((0..rounds().min(3)).map(|_| ours(fixtures, condition, found)));
        println!("- `{condition}`: {ours:.1} ms, ratio {:.2}", ours / floor);
    }
}

fn ours(fixtures: &Fixtures, condition: &str, found: &str) -> f64 {
    let mut screen =
        Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "-ex", "break softmax.hip:24", "-ex", "run", "softmax"]);
    screen.until("all 512 waves");
    screen.pause(std::time::Duration::from_millis(500));
    screen.time(&format!("F{condition}\r"), &format!("{found} of 512 waves"))
}

fn floor(fixtures: &Fixtures) -> f64 {
    let mut gdb = BareMi::start(fixtures);
    gdb.ask("-file-exec-and-symbols softmax");
    gdb.ask("-break-insert -f softmax.hip:24");
    gdb.send(["-exec-run"]);
    gdb.until("*stopped");
    gdb.ask("-thread-info");
    gdb.settle();
    let began = Instant::now();

    // The lanes' copies of a variable lie side by side in the wave's private memory.
    let reply = gdb.ask("-data-evaluate-expression &p");
    let digits = reply.split("#0x").nth(1).unwrap().trim_end().trim_end_matches('"');
    let offset = u64::from_str_radix(digits, 16).unwrap() * 64;
    let script = [
        &format!("p = gdb.parse_and_eval('(char(*)[256])private_wave#{offset}')"),
        "waves = [t for t in gdb.selected_inferior().threads() if t.ptid[1] == 1]",
        "lines = ['wave %d %s' % (t.num, t.switch() or p.dereference().bytes.hex()) for t in waves]",
        "print(*lines, 'wave', sep=chr(10), file=open(1, 'w', closefd=False), flush=True)",
    ];
    gdb.send([format!(r#"-interpreter-exec console "python {}""#, script.join("; "))]);
    let mut hits = Vec::new();
    while let ["wave", thread, digits] = gdb.until("wave").split_whitespace().collect::<Vec<_>>()[..] {
        let value =
            |lane: usize| f32::from_bits(u32::from_str_radix(&digits[8 * lane..][..8], 16).unwrap().swap_bytes());
        let lanes: u64 = (0..64).map(|lane| u64::from(value(lane).is_nan()) << lane).sum();
        hits.extend((lanes != 0).then(|| (thread.to_owned(), lanes)));
    }
    gdb.until("^done");
    for (thread, lanes) in &mut hits {
        let exec = gdb.ask(&format!("-data-evaluate-expression --thread {thread} $exec"));
        *lanes &= exec.split('"').nth(1).unwrap().parse::<u64>().unwrap();
    }
    let took = milliseconds(began, Instant::now());
    assert!(matches!(hits[..], [(_, lanes)] if lanes == 1 << 37), "{hits:?}");
    took
}
