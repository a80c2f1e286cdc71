//! Keys, regrouping, filtering and scrolling on generated logs of up to eight full GPUs and 256 inferiors.

use std::fmt::Write;

use crate::fixtures::{Fixtures, WAVEBREAK, median, memory, milliseconds, percentile};
use crate::screen::Screen;

const WAVES_PER_GPU: usize = 9728;

pub fn run(fixtures: &Fixtures) {
    println!("Times are in ms, from a key to its frame: the median, then the slowest.\n");
    println!("| waves | inferiors | open | select | scroll | regroup | expand | filter | MB |\n|{}", "---|".repeat(9));
    for (waves, inferiors) in [(WAVES_PER_GPU, 1), (8 * WAVES_PER_GPU, 1), (8 * WAVES_PER_GPU, 256)] {
        fixtures.write("waves.mi", log(waves, inferiors));
        let mut screen = Screen::open(fixtures, "xterm-256color", &[WAVEBREAK, "replay", "waves.mi"]);
        let open = milliseconds(screen.launched, screen.until("GPU 1"));
        screen.send("1");
        let mut time = |keys: &[&str]| {
            let times: Vec<_> = keys.iter().map(|keys| screen.time_frame(keys)).collect();
            format!("{:.1}, {:.1}", median(times.clone()), percentile(times, 100))
        };
        let select = time(&["]", "]", "]", "[", "["]);
        let regroup = time(&["b"; 4]);
        time(&[":group place\r"]);
        let expand = time(&[" "; 5]);
        let scroll = time(&["j", "\x1b[6~", "\x1b[6~", "G", "\x1b[H"]);
        let filter = time(&["/k.hip:12\r", "/(1200,0\r", "/stopped\r", "/\r"]);
        println!(
            "| {waves} | {inferiors} | {open:.0} | {select} | {scroll} | {regroup} | {expand} | {filter} | {:.0} |",
            memory(screen.pid(), "VmHWM")
        );
    }
}

/// A stop with this many waves on eight lines, as ROCgdb reports one.
fn log(waves: usize, inferiors: usize) -> String {
    let frame = |line: usize| {
        format!(
            r#"frame={{level="0",addr="0x00007ffff4a01{line:03x}",func="scale",args=[{{name="..."}}],file="k.hip",fullname="/src/k.hip",line="{line}",arch="amdgcn:gfx942"}}"#
        )
    };
    let (mut log, mut list) = (String::new(), Vec::new());
    (1..=inferiors).for_each(|inferior| {
        writeln!(log, r#"=thread-group-started,id="i{inferior}",pid="{}""#, 1000 + inferior).unwrap()
    });
    let per_dispatch = WAVES_PER_GPU.min(waves / inferiors);
    for wave in 0..waves {
        let (id, dispatch, index) = (wave + 1, wave / per_dispatch + 1, wave % per_dispatch);
        writeln!(log, r#"=thread-created,id="{id}",group-id="i{}""#, wave * inferiors / waves + 1).unwrap();
        let target = format!("AMDGPU Wave {dispatch}:{dispatch}:{dispatch}:{id} ({},0,0)/{}", index / 4, index % 4);
        list.push(format!(
            r#"{{id="{id}",target-id="{target}",name="scale",{},state="stopped"}}"#,
            frame(10 + index / 4 % 8)
        ));
    }
    writeln!(
        log,
        r#"*stopped,reason="breakpoint-hit",bkptno="1",{},thread-id="1",lane-id="0",stopped-threads="all""#,
        frame(10)
    )
    .unwrap();
    log + "^done,threads=[" + &list.join(",") + "]\n"
}
