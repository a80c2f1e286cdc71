//! Config files in, settings or messages out.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::*;

fn parse(text: &str) -> Result<Config> {
    Config::parse(&UserFile { name: "config.toml".into(), text: text.into() })
}

fn load(bytes: &[u8]) -> Result<Config> {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config.toml"), bytes).unwrap();
    let folders = Folders { config: home.path().into(), state: home.path().into() };
    Config::load(None, &folders)
}

#[test]
fn every_setting_is_read() {
    let config = parse(
        "theme = 'light'\ngdb = 'gdb -nx'\nascii = true\nmouse = false\ntab_width = 2\n\
         remember = false\nrecordings_kept = 3\nkey_preset = 'cgdb'\n\
         [source_map]\n'/z' = '/1'\n'/a' = '/2'\n[keys]\nctrl-n = 'next'\n",
    );
    let expected = Config {
        theme: Some("light".into()),
        gdb: Some("gdb -nx".into()),
        ascii: true,
        mouse: false,
        tab_width: 2,
        remember: false,
        recordings_kept: 3,
        source_map: vec![("/z".into(), "/1".into()), ("/a".into(), "/2".into())],
        key_preset: KeyPreset::Cgdb,
        keys: vec![Binding { key: crokey::key!(ctrl - n), action: "next".into(), origin: "config.toml:13".into() }],
    };
    assert_eq!(config.unwrap(), expected);
    assert_eq!(parse("").unwrap(), Config::default());
}

#[test]
fn key_names_match_the_events_that_terminals_send() {
    for (name, code, modifiers) in [
        ("n", KeyCode::Char('n'), KeyModifiers::NONE),
        ("N", KeyCode::Char('N'), KeyModifiers::SHIFT),
        ("shift-n", KeyCode::Char('N'), KeyModifiers::NONE),
        ("Ctrl-N", KeyCode::Char('n'), KeyModifiers::CONTROL),
        ("alt-N", KeyCode::Char('N'), KeyModifiers::ALT | KeyModifiers::SHIFT),
        ("F10", KeyCode::F(10), KeyModifiers::NONE),
        ("shift-tab", KeyCode::BackTab, KeyModifiers::SHIFT),
        ("-", KeyCode::Char('-'), KeyModifiers::NONE),
    ] {
        assert_eq!(parse_key(name).unwrap(), KeyEvent::new(code, modifiers).into(), "{name}");
    }
}

#[test]
fn mistakes_are_named_by_line() {
    for (text, expected) in [
        ("\ntheem = 'dark'", "config.toml:2: unknown field `theem`"),
        ("\n\nmouse = 'yes'", "config.toml:3: invalid type"),
        ("\ntheme = dark", "config.toml:2: "),
        ("tab_width = 0", "config.toml:1: tab_width must be from 1 to 16"),
        ("key_preset = 'vim'", "config.toml:1: unknown variant `vim`"),
        ("[keys]\n'ctrl+n' = 'next'", "config.toml:2: `ctrl+n` is not a key"),
        ("[keys]\nc-n = 'next'", "config.toml:2: `c-n` is not a key"),
        ("[keys]\nN = 'a'\nshift-n = 'b'", "config.toml:3: `shift-n` is already bound at config.toml:2"),
        ("[source_map]\ntheme = 'light'", "config.toml:2: `theme` is a setting"),
    ] {
        let message = parse(text).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn files_are_read_as_editors_save_them() {
    let windows = load(b"\xef\xbb\xbftab_width\t= 8\r\n\r\nmouse = false\r\n").unwrap();
    assert_eq!((windows.tab_width, windows.mouse), (8, false));
    let latin = load(b"\n# caf\xe9\n").unwrap_err().to_string();
    assert!(latin.contains("config.toml:2: this is not UTF-8"), "{latin}");
    let huge = load(&vec![b'\n'; 5 << 20]).unwrap_err().to_string();
    assert!(huge.contains("limit of 4 MiB"), "{huge}");
}

#[test]
fn only_the_usual_file_may_be_absent() {
    let home = tempfile::tempdir().unwrap();
    let folders = Folders { config: home.path().into(), state: home.path().into() };
    assert_eq!(Config::load(None, &folders).unwrap(), Config::default());
    let error = Config::load(Some(&home.path().join("mine.toml")), &folders).unwrap_err();
    assert!(error.to_string().ends_with("mine.toml"), "{error}");
}

#[test]
fn the_reference_has_every_setting_and_a_valid_example() {
    // serde lists the fields that it accepts when it meets one that it does not.
    let refusal = parse("unheard_of = 1").unwrap_err().to_string();
    let accepted: Vec<_> = refusal.split('`').skip(3).step_by(2).collect();
    let page = reference();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert!(accepted.contains(&"theme"), "{refusal}");
    itertools::assert_equal(itertools::sorted(rows), itertools::sorted(accepted));
    assert_eq!(parse(reference::EXAMPLE).unwrap().tab_width, 8);
}
