//! The built-in themes are legible, and users' theme files load or say why not.

use itertools::Itertools;
use ratatui::style::Modifier;

use super::*;

const TINTS: [Role; 5] =
    [Role::Selection, Role::SelectionUnfocused, Role::CurrentLine, Role::LinkedLine, Role::FaultLine];

fn built_in(name: &str, depth: ColourDepth) -> Theme {
    Theme::load(name, None, depth).unwrap()
}

/// Loads `name` from a user's folder that holds `files`.
fn users(name: &str, files: &[(&str, &str)]) -> Result<Theme> {
    let folder = tempfile::tempdir().unwrap();
    for (file, text) in files {
        std::fs::write(folder.path().join(file), text).unwrap();
    }
    Theme::load(name, Some(folder.path()), ColourDepth::True)
}

/// The contrast ratio as WCAG 2 defines it.
fn contrast(a: Color, b: Color) -> f64 {
    let luminance = |colour| {
        let [r, g, b] = rgb(colour).unwrap().map(|channel| match f64::from(channel) / 255.0 {
            low @ ..=0.04045 => low / 12.92,
            high => ((high + 0.055) / 1.055).powf(2.4),
        });
        0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05
    };
    let ratio = luminance(a) / luminance(b);
    ratio.max(ratio.recip())
}

#[test]
fn text_is_legible_on_every_background() {
    use Role::*;
    let mut failures = Vec::new();
    for (name, on_base, on_tint) in [("dark", 4.5, 3.0), ("light", 4.5, 3.0), ("contrast", 7.0, 4.5)] {
        for depth in [ColourDepth::True, ColourDepth::Ansi256] {
            let theme = built_in(name, depth);
            let behind = |role| theme.style(role).bg.unwrap();
            for role in Role::ALL {
                let Style { fg: Some(fg), bg, .. } = theme.style(role) else {
                    continue;
                };
                let share = match role {
                    Border | LaneUnused => 0.35,
                    Stale | LineNumber | LaneInactive | PhaseStarting => 2.0 / 3.0,
                    _ => 1.0,
                };
                let tints = TINTS.into_iter().chain([Popup]).map(|tint| (tint, on_tint));
                for (tint, least) in tints.chain([(Background, on_base)]) {
                    let ratio = contrast(fg, bg.unwrap_or(behind(tint)));
                    if ratio < least * share {
                        failures.push(format!("{name} {depth:?}: {role:?} on {tint:?} {ratio:.2}"));
                    }
                }
            }
            assert!(TINTS.into_iter().chain([Background]).map(behind).all_unique(), "{name} {depth:?}");
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn every_theme_keeps_to_the_depth_and_shows_the_selection() {
    for name in BUILT_IN {
        let fits = |depth, allowed: fn(Color) -> bool| {
            let theme = built_in(name, depth);
            let heats = (0..=20).map(|step| theme.heat(f64::from(step) / 20.0));
            let styles = heats.chain(theme.styles);
            styles.flat_map(|style| [style.fg, style.bg]).flatten().all(allowed)
        };
        assert!(fits(ColourDepth::None, |_| false), "{name}");
        assert!(fits(ColourDepth::Ansi16, colour::is_terminals_own), "{name}");
        assert!(fits(ColourDepth::Ansi256, |colour| !matches!(colour, Color::Rgb(..))), "{name}");
        for depth in [ColourDepth::None, ColourDepth::Ansi16] {
            let selection = built_in(name, depth).style(Role::Selection);
            assert!(selection.add_modifier.contains(Modifier::REVERSED));
        }
        for depth in [ColourDepth::Ansi16, ColourDepth::Ansi256, ColourDepth::True] {
            let theme = built_in(name, depth);
            assert!(!theme.styles.contains(&Style::new()), "{name} lacks a role");
        }
    }
}

#[test]
fn depth_follows_the_environment() {
    assert_eq!(ColourDepth::of(true, "xterm-256color", "truecolor"), ColourDepth::None);
    assert_eq!(ColourDepth::of(false, "dumb", ""), ColourDepth::None);
    assert_eq!(ColourDepth::of(false, "linux", ""), ColourDepth::Ansi16);
    assert_eq!(ColourDepth::of(false, "tmux-256color", ""), ColourDepth::Ansi256);
    assert_eq!(ColourDepth::of(false, "xterm", "24bit"), ColourDepth::True);
    assert_eq!(ColourDepth::of(false, "xterm-kitty", ""), ColourDepth::True);
}

#[test]
fn each_indexed_colour_is_its_own_nearest() {
    for colour in (16..=255).map(Color::Indexed) {
        assert_eq!(colour::nearest_indexed(rgb(colour).unwrap()), colour);
    }
}

#[test]
fn heat_blends_and_takes_any_number() {
    let theme = users("mine", &[("mine.toml", "heat = ['#000', '#c86400']")]).unwrap();
    for (fraction, red) in [(0.0, 0), (0.5, 100), (1.0, 200), (7.0, 200), (-1.0, 0), (f64::NAN, 0)] {
        assert_eq!(theme.heat(fraction).fg, Some(Color::Rgb(red, red / 2, 0)));
    }
}

#[test]
fn a_users_theme_overrides_and_inherits_its_namesake() {
    let text = "\u{feff}inherits = 'Light'\r\n[palette]\r\nRed = '#FF0000'\r\n[roles]\r\n\
                wave.running = 'Bold RED on 17'\r\n'wave.stopped' = 'bright-blue'\r\n";
    let theme = users("light", &[("light.toml", text)]).unwrap();
    let red = Style::new().fg(Color::Rgb(255, 0, 0));
    assert_eq!(theme.style(Role::Error), red);
    assert_eq!(theme.style(Role::WaveRunning), red.bold().bg(Color::Indexed(17)));
    assert_eq!(theme.style(Role::WaveStopped).fg, Some(Color::LightBlue));
    assert_eq!(theme.style(Role::Text), built_in("light", ColourDepth::True).style(Role::Text));
}

#[test]
fn mistakes_are_named_by_line() {
    for (text, expected) in [
        ("[roles]\nwave.falted = 'red'", "a.toml:2: unknown role `wave.falted`; try wave.faulted"),
        ("[roles]\ntext = { fg = 'red' }", "a.toml:2: unknown role `text.fg`; write one string"),
        ("[roles]\n\ntext = 'bold rde'", "a.toml:3: `rde` is not in the palette"),
        ("[roles]\ntext = 'red on'", "a.toml:2: `on` needs a colour"),
        ("[palette]\nred = '#12é45'", "a.toml:2: `#12é45` is not a colour"),
        ("[palette]\nred = 3", "a.toml:2: expected a string"),
        ("\nheat = []", "a.toml:2: expected a list"),
        ("\n\ninherit = 'dark'", "a.toml:3: unknown key `inherit`"),
        ("\n[roles", "a.toml:2: "),
        ("inherits = 'drak'", "a.toml:1: there is no theme `drak`"),
        ("inherits = 'b'", "b.toml:1: inheriting `a` makes a cycle"),
        ("inherits = './a.toml'", "a.toml:1: inheriting `./a.toml` makes a cycle"),
        ("source = 'b.toml'", "b.toml is not a valid .tmTheme file"),
    ] {
        let error = users("a", &[("a.toml", text), ("b.toml", "inherits = 'a'")]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_tmtheme_colours_the_source_alone_or_by_a_key() {
    let paper = "<?xml version=\"1.0\"?><plist version=\"1.0\"><dict><key>settings</key><array>\
        <dict><key>settings</key><dict><key>background</key><string>#ffffff</string></dict></dict>\
        <dict><key>scope</key><string>comment</string><key>settings</key><dict>\
        <key>foreground</key><string>#010203</string><key>fontStyle</key><string>bold</string>\
        </dict></dict></array></dict></plist>";
    let files = [("Paper.tmTheme", paper), ("mine.toml", "inherits = 'contrast'\nsource = 'Paper.tmTheme'")];
    for (name, base) in [("Paper", "light"), ("mine", "contrast")] {
        let theme = users(name, &files).unwrap();
        let comment = theme.source_style(&[Scope::new("comment.line.c").unwrap()]);
        assert_eq!(comment, Some(Style::new().fg(Color::Rgb(1, 2, 3)).bold()));
        assert_eq!(theme.styles, built_in(base, ColourDepth::True).styles);
    }
}

#[test]
fn the_manual_names_every_role() {
    let manual = include_str!("../../docs/themes.md");
    for name in Role::ALL.map(Role::name) {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}
