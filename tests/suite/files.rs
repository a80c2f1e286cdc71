//! Files as people have them: odd names, odd source, damaged cores, and scripts from any editor.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::screens::{current_line, marked_row, pane, screens};
use crate::support::*;

const HOST: &str = "tests/programs/host.c";
const BODY: &str = "int main(void) {\n\tint count = 1;\n\tcount++;\n\treturn count;\n}\n";

pub fn tests() -> Vec<Trial> {
    trials![
        Need::Host =>
            a_path_may_hold_any_bytes,
            refuses_a_path_that_gdb_would_give_to_a_shell,
            line_endings_and_a_byte_order_mark_change_nothing,
            shows_latin_1_wide_characters_and_escapes,
            steps_and_searches_in_200_000_lines,
            finds_the_end_of_a_megabyte_line,
            warns_of_source_that_is_newer_or_shrank,
            names_a_truncated_core_and_the_wrong_program,
            a_command_file_may_have_any_line_endings;
        Need::Host, Need::Program("c++") => a_long_template_name_leaves_room_for_its_line;
        => scripts_configs_and_themes_may_have_any_line_endings
    ]
}

fn gdb(scratch: &Scratch, script: &str) -> Run {
    wavebreak().within(scratch).script(script).args(["--gdb", "gdb", "--size", "100x30"])
}

/// Writes a source file and compiles it beside itself.
fn build(scratch: &Scratch, name: impl AsRef<Path>, text: impl AsRef<[u8]>) -> PathBuf {
    let source = scratch.write(name, text);
    let program = source.with_extension("");
    let compiler = if source.extension() == Some("cpp".as_ref()) { "c++" } else { "cc" };
    Run::new(compiler).within(scratch).arg("-g").arg(&source).arg("-o").arg(&program).run().assert_code(0);
    program
}

/// The screens at the second statement of `main`, and after each further part of a script.
fn stepped(scratch: &Scratch, program: &Path, more: &str) -> Vec<String> {
    let script = format!("break main\nrun\nnext\n:zoom\n:screen\n{more}");
    screens(gdb(scratch, &script).arg(program).run().assert_code(0))
}

/// The text as Unix, Windows, Notepad and old Macs save it.
fn saved_everywhere(text: &str) -> [String; 4] {
    [
        text.into(),
        text.replace('\n', "\r\n"),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        text.replace('\n', "\r"),
    ]
}

fn a_path_may_hold_any_bytes() {
    let names: [&[u8]; 3] =
        [b"it's \"$HOME\" `touch hit`; caf\xc3\xa9", b"two\n-gdb-exit\nlines \\ |", b"-caf\xe9\x1b[2J:1,~"];
    for name in names {
        let (scratch, name) = (Scratch::new(), OsStr::from_bytes(name));
        let program = build(&scratch, Path::new(name).join(name).with_extension("c"), BODY);
        let script = "break main\nrun\n:key j space\ncontinue\n:expect breakpoint 2\ngcore core\n:screen";
        let outcome = gdb(&scratch, script).arg("--cwd").arg(scratch.path(name)).arg(&program).run();
        outcome.assert_code(0).assert_stdout("count++").assert_lacks("\x1b");
        let core = program.with_extension("core");
        std::fs::rename(scratch.path("core"), &core).unwrap();
        gdb(&scratch, ":expect #0 main\n:expect count++").arg("--core").args([core, program]).run().assert_code(0);
        assert!(!scratch.path("hit").exists() && !scratch.path(name).join("hit").exists());
    }
}

fn refuses_a_path_that_gdb_would_give_to_a_shell() {
    let scratch = Scratch::new();
    for name in ["a|b", "`id`", r"a\b"] {
        let program = scratch.path(name);
        std::fs::copy(compile(HOST), &program).unwrap();
        gdb(&scratch, "run").arg(program).run().assert_code(2).assert_stderr("to a shell unquoted; rename it");
    }
}

fn line_endings_and_a_byte_order_mark_change_nothing() {
    let scratch = Scratch::new();
    let shown = saved_everywhere(BODY).map(|text| stepped(&scratch, &build(&scratch, "plain.c", text), "").remove(0));
    assert!(marked_row(&shown[0], "plain.c", '▶').contains(" 3     count++;"), "{}", shown[0]);
    shown.iter().for_each(|screen| assert_eq!(screen, &shown[0]));
}

fn shows_latin_1_wide_characters_and_escapes() {
    let scratch = Scratch::new();
    let text = [b"// caf\xe9 noir\n", "// 漢字\tx \x1b[2J\n".as_bytes(), BODY.as_bytes()].concat();
    let screen = &stepped(&scratch, &build(&scratch, "mixed.c", text), "")[0];
    assert!(screen.contains("1 // caf\u{fffd} noir") && screen.contains("2 // 漢字 x \u{fffd}[2J"), "{screen}");
}

fn steps_and_searches_in_200_000_lines() {
    let scratch = Scratch::new();
    let program = build(&scratch, "long.c", format!("// needle\n{}{BODY}", "// filler\n".repeat(200_000)));
    let screens = stepped(&scratch, &program, ":search needle\n:expect 1 // needle");
    assert_eq!(current_line(&screens[0], "long.c"), 200_004);
}

fn finds_the_end_of_a_megabyte_line() {
    let scratch = Scratch::new();
    let program = build(&scratch, "wide.c", format!("char *text = \"{}needle\";\n{BODY}", "x".repeat(1 << 20)));
    let screens = stepped(&scratch, &program, ":search needle\n:expect xneedle\";\nnext\n:expect return count");
    assert!(pane(&screens[0], "wide.c")[0].ends_with("xx…"), "{}", screens[0]);
}

fn warns_of_source_that_is_newer_or_shrank() {
    let scratch = Scratch::new();
    let program = build(&scratch, "edited.c", BODY);
    assert!(!stepped(&scratch, &program, "")[0].contains('⚠'));
    let source = std::fs::File::options().write(true).open(scratch.path("edited.c")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    stepped(&scratch, &program, ":expect This file is newer than the program");
    for length in [20, 0] {
        source.set_len(length).unwrap();
        stepped(&scratch, &program, ":key j G\n:expect Line 3 is past the end of this file");
    }
}

fn a_long_template_name_leaves_room_for_its_line() {
    let (scratch, name) = (Scratch::new(), "Long".repeat(20));
    let arguments = vec![format!("{name}<int>"); 24].join(",");
    let text = format!(
        "template <class...> struct {name} {{ int value; }};\ntemplate <class T> int work(T t) {{ return t.value; }}\n\
         int main() {{ return work({name}<{arguments}>{{3}}); }}\n"
    );
    let program = build(&scratch, "deep.cpp", text);
    let screen = &screens(gdb(&scratch, "break deep.cpp:2\nrun\n:screen").arg(program).run().assert_code(0))[0];
    let frame = &pane(screen, "Stack")[0];
    assert!(frame.contains("#0 work<") && frame.contains("deep.cpp:2"), "{screen}");
    assert!(screen.contains("{value = 3}"), "{screen}");
}

fn names_a_truncated_core_and_the_wrong_program() {
    let scratch = Scratch::new();
    gdb(&scratch, "run\ngcore core").arg(compile(HOST)).arg("segfault").run().assert_code(0);
    let open = |core, program: &Path| gdb(&scratch, ":screen").args(["--core", core]).arg(program).run();
    open("core", &compile(HOST)).assert_code(0).assert_lacks("⚠");
    open("core", &build(&scratch, "other.c", BODY)).assert_code(0).assert_stdout("⚠ core file may not match");
    let whole = std::fs::read(scratch.path("core")).unwrap();
    for length in [0, 100, whole.len() / 2] {
        scratch.write("cut", &whole[..length]);
        open("cut", &compile(HOST)).assert_code(2).assert_stderr("cannot open the core file cut: it is cut short");
    }
}

fn a_command_file_may_have_any_line_endings() {
    let scratch = Scratch::new();
    for text in saved_everywhere("# mine\ndefine twice\n\tprint $arg0 * \\\n2\nend\n\ntwice 21\n") {
        scratch.write("mine.gdb", text);
        gdb(&scratch, ":expect $1 = 42").args(["-x", "mine.gdb"]).run().assert_code(0);
    }
}

fn scripts_configs_and_themes_may_have_any_line_endings() {
    let scratch = Scratch::new();
    let scripts = saved_everywhere("# look\n:KEY x\n\n\t:screenshot screen.svg \n");
    let configs = saved_everywhere("# mine\n[keys]\nx = \"zoom\"\n");
    let themes = saved_everywhere(&std::fs::read_to_string(project_file("themes/light.toml")).unwrap());
    let pictures = itertools::izip!(scripts, configs, themes).map(|(script, config, theme)| {
        let replay = wavebreak().within(&scratch).script(&script).arg("replay");
        let replay = replay.arg("--config").arg(scratch.write("config.toml", config));
        let replay = replay.arg("--theme").arg(scratch.write("theme.toml", theme));
        replay.arg(project_file("samples/recordings/fault.wbr")).run().assert_code(0);
        let picture = scratch.read("screen.svg");
        std::fs::remove_file(scratch.path("screen.svg")).unwrap();
        picture
    });
    assert!(itertools::Itertools::all_equal(&mut pictures.into_iter()));
}
