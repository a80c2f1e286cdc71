//! Input past each limit of `docs/limits.md` is refused by name, under a cap on memory.

use std::io::Read;
use std::path::PathBuf;

use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const HEADER: &[u8] = b"wavebreak recording 1\n";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Program("prlimit") => a_script_config_or_theme, a_recording, the_screen;
        Need::Program("prlimit"), Need::Host => a_source_file, an_mi_line_and_its_nesting, the_output_that_is_kept
    ]
}

/// At most 512 MiB of data for wavebreak, and as much for GDB.
fn capped() -> Run {
    Run::new("prlimit").args([&format!("--data={}", 512 << 20), env!("CARGO_BIN_EXE_wavebreak")])
}

fn debug(scratch: &Scratch, script: &str) -> Run {
    capped().within(scratch).args(["--gdb", "gdb", "--script"]).arg(scratch.write("test.script", script))
}

/// It takes no room on the disk.
fn sparse(scratch: &Scratch, name: &str, size: u64) -> PathBuf {
    std::fs::File::create(scratch.path(name)).unwrap().set_len(size).unwrap();
    scratch.path(name)
}

fn a_script_config_or_theme() {
    let scratch = Scratch::new();
    let huge = sparse(&scratch, "huge.toml", 8 << 30);
    for option in ["--script", "--config", "--theme"] {
        capped().args(["demo", option]).arg(&huge).run().assert_code(2).assert_stderr("the limit of 4 MiB");
    }
    capped().args(["-x", "/dev/zero"]).run().assert_code(2).assert_stderr("the limit of 4 MiB");
}

fn a_recording() {
    let scratch = Scratch::new();
    let refuses = |file: PathBuf, why| _ = capped().arg("replay").arg(file).run().assert_code(2).assert_stderr(why);
    let frame = |text: &[u8]| zstd::encode_all(text, 1).unwrap();
    let recording = |frames: Vec<u8>| scratch.write("big.wbr", [frame(HEADER), frames].concat());
    let filled = |mebibytes: u64| zstd::encode_all(std::io::repeat(b'x').take(mebibytes << 20), 1).unwrap();
    refuses(sparse(&scratch, "huge.wbr", (1 << 30) + 1), "larger than 1 GiB, the limit");
    refuses(recording(filled(257)), "a part of it unpacks to over 256 MiB, the limit");
    refuses(recording(filled(16).repeat(1000)), "it unpacks to over 2 GiB, the limit");
    refuses(recording(frame(&b"0 0 < \n".repeat(10_000_000))), "over 2000000 entries, the limit");
    refuses(recording(frame(b"").repeat(1 << 20)), "over 65536 parts, the limit");
}

fn the_screen() {
    let scratch = Scratch::new();
    let demo = |size, script| {
        capped().within(&scratch).args(["demo", "--size", size, "--script"]).arg(scratch.write("s", script)).run()
    };
    demo("1001x500", ":screen").assert_code(2).assert_stderr("up to 1000x500");
    let largest = demo("1000x500", ":screen\n:screenshot large.png");
    assert_eq!(largest.assert_code(1).assert_stderr("40 megapixels").stdout.lines().count(), 500);
}

fn a_source_file() {
    let scratch = Scratch::new();
    let program = compile(scratch.write("grown.c", "int main(void) { return 0; }\n"));
    sparse(&scratch, "grown.c", (64 << 20) + 1);
    debug(&scratch, ":zoom\n:expect larger than 64 MiB").args(["--size", "300x20"]).arg(program).run().assert_code(0);
}

/// A wrapper spoils the answers to two expressions, and the session goes on.
fn an_mi_line_and_its_nesting() {
    let scratch = Scratch::new();
    let answer = r#"
        case $line in
            *'"too long'*) printf '%s^done,a="' "${line%%-*}"; head -c 1000M /dev/zero; echo '"' ;;
            *'"too deep'*) printf '%s^done,a=' "${line%%-*}"; for end in [ ]; do printf %202s | tr ' ' $end; done; echo ;;
            *) printf '%s\n' "$line" >&4 ;;
        esac"#;
    let wrapper = format!("exec 3>&1\nwhile read -r line; do {answer}\ndone 4>&1 >&3 | gdb \"$@\"");
    let refused = |command| format!(":key i\n:type {command}\n:key enter\n:wait past the limit of size or nesting\n");
    for command in ["too long", "too deep"] {
        let script = scratch.write("test.script", refused(command) + "print 6 * 7\n:expect = 42");
        let run = capped().within(&scratch).arg("--gdb").arg(scratch.stand_in("spoiler", &wrapper));
        run.arg("--script").arg(script).arg(compile(HOST)).run().assert_code(0);
    }
}

fn the_output_that_is_kept() {
    let script = "run\n:pane program\n:wait 30000\n:key esc\n:pane program\n:top\n:expect 20001\n:expect-not 20000";
    let seq = which::which("seq").unwrap();
    debug(&Scratch::new(), script).arg(seq).arg("30000").run().assert_code(0);
}
