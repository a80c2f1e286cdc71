//! Files that the product makes of itself: they must be current. `WAVEBREAK_UPDATE=1` rewrites them.

use std::path::Path;

use crate::support::*;

pub fn tests() -> Vec<Trial> {
    let scripts =
        itertools::sorted(project_file("screenshots/scripts").read_dir().unwrap().map(|file| file.unwrap().path()));
    let pictures = scripts.map(|script| {
        trial(&format!("generated::screenshot_{}", script.file_stem().unwrap().display()), &[], move || {
            screenshots(&script)
        })
    });
    let mut tests = trials![=> reference_pages, notices_completions_and_manual, every_tour_plays_without_gdb, recordings_say_where_they_are_from];
    tests.extend(pictures);
    tests
}

fn check(path: &str, fresh: &[u8]) {
    let path = project_file(path);
    if std::env::var_os("WAVEBREAK_UPDATE").is_some() {
        std::fs::write(&path, fresh).unwrap();
    }
    let is_current = std::fs::read(&path).is_ok_and(|stored| stored == fresh);
    assert!(is_current, "{} is stale; run WAVEBREAK_UPDATE=1 cargo test --test suite generated", path.display());
}

fn reference_pages() {
    for page in ["actions", "config"] {
        check(&format!("docs/{page}.md"), wavebreak().args(["reference", page]).run().assert_code(0).stdout.as_bytes());
    }
}

fn notices_completions_and_manual() {
    let prints = |arguments: &[&str], text| {
        wavebreak().args(arguments).run().assert_code(0).assert_stdout(text);
    };
    prints(&["reference", "notices"], "Bitstream");
    prints(&["reference", "notices"], "Rust/LICENSE");
    prints(&["completions", "zsh"], "--precise-memory");
    prints(&["man"], ".TH wavebreak");
    prints(&["themes"], "contrast");
}

/// The script's first line is a comment that holds wavebreak's arguments.
fn screenshots(script: &Path) {
    let text = std::fs::read_to_string(script).unwrap();
    let arguments = text.lines().next().unwrap().strip_prefix("# wavebreak ").unwrap().split(' ');
    let outcome = wavebreak().script(&text).args(arguments).run();
    let made = outcome
        .assert_code(0)
        .scratch
        .path("")
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let pictures: Vec<_> = made.filter(|name| name.ends_with(".png") || name.ends_with(".svg")).collect();
    assert!(!pictures.is_empty());
    for name in pictures {
        check(&format!("screenshots/{name}"), &std::fs::read(outcome.scratch.path(&name)).unwrap());
    }
}

fn demos() -> Vec<String> {
    let names: Vec<_> = wavebreak()
        .args(["demo", "--list"])
        .run()
        .stdout
        .lines()
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .collect();
    assert!(names.len() >= 2);
    names
}

fn every_tour_plays_without_gdb() {
    for (name, size) in itertools::iproduct!(demos(), ["80x24", "140x44"]) {
        wavebreak()
            .env("PATH", "/nonexistent")
            .args(["demo", &name, "--size", size])
            .run()
            .assert_code(0)
            .assert_stdout(" replay ");
    }
}

fn recordings_say_where_they_are_from() {
    for name in demos() {
        let packed = std::fs::read(project_file(format!("samples/recordings/{name}.wbr"))).unwrap();
        let text =
            String::from_utf8_lossy(&zstd::decode_all(&packed[..]).unwrap()).replace("/opt/rocm", "ROCm's usual place");
        assert!(text.contains("\"remark\":\"Recorded with "), "{name}");
        for folder in ["/home/", "/root/", "/tmp/", "/opt/", "/work/"] {
            assert!(!text.contains(folder), "{name} names {folder}");
        }
    }
}
