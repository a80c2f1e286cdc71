//! The reference page of the config file.

use super::{Config, TAB_WIDTHS};

pub(super) const EXAMPLE: &str = r#"theme = "light"
gdb = "/opt/rocm/bin/rocgdb"
tab_width = 8

[source_map]
"/build/app" = "/home/me/app"

[keys]
"ctrl-n" = "next"
"#;

/// The Markdown page that describes every setting.
pub fn reference() -> String {
    let rows: String =
        settings().map(|(name, default, meaning)| format!("| `{name}` | {default} | {meaning} |\n")).concat();
    format!(
        "# Configuration\n\n\
         wavebreak reads `wavebreak/config.toml` under `$XDG_CONFIG_HOME` (usually `~/.config`), or\n\
         the file given to `--config`. Every setting is optional, and the command line overrides it.\n\
         A mistake is reported with its line.\n\n\
         ```toml\n{EXAMPLE}```\n\n\
         | Setting | Default | Meaning |\n|---|---|---|\n{rows}"
    )
}

pub(super) fn is_setting(name: &str) -> bool {
    settings().iter().any(|(setting, ..)| *setting == name)
}

/// Each setting's name, default and meaning.
fn settings() -> [(&'static str, String, String); 10] {
    let default = Config::default();
    let row = |name, default: &dyn ToString, meaning: &str| (name, default.to_string(), meaning.to_owned());
    let (least, most) = TAB_WIDTHS.into_inner();
    let tabs = format!("Columns between tab stops in source, from {least} to {most}.");
    [
        row("theme", &"dark", "A [theme](themes.md)'s name or file, as `--theme`."),
        row("gdb", &"rocgdb, else gdb", "The debugger's command, as `--gdb`."),
        row("ascii", &default.ascii, "Draw with ASCII only, as `--ascii`."),
        row("mouse", &default.mouse, "Use the mouse. When false, the terminal selects text."),
        row("tab_width", &default.tab_width, &tabs),
        row(
            "remember",
            &default.remember,
            "Keep each program's breakpoints, watches, layout and console history between sessions.",
        ),
        row("recordings_kept", &default.recordings_kept, "How many recordings stay in the state folder."),
        row("key_preset", &"gdb", "The keys to start from: `\"gdb\"` or `\"cgdb\"`."),
        row(
            "source_map",
            &"empty",
            "A table of `\"FROM\" = \"TO\"`: source compiled in FROM is found in TO, as `--source-map`.",
        ),
        row(
            "keys",
            &"empty",
            "A table of `\"KEY\" = \"ACTION\"`, over the preset. Keys are written `n`, `N`, `ctrl-n`, `alt-left`, `shift-tab`, `space` or `f10`.",
        ),
    ]
}
