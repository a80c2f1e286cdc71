//! The user's settings, and what is remembered between sessions.
//!
//! Actions and themes are only names here: this module does not know which exist.

mod duration;
mod keys;
mod reference;
mod saved_state;
mod user_file;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use serde::Deserialize;
use toml::Spanned;

pub use duration::parse_duration;
pub use keys::{Binding, KeyPreset, parse_key};
pub use reference::reference;
pub use saved_state::{SavedBreakpoint, SavedState};
pub use user_file::{UserFile, read_text};

const TAB_WIDTHS: RangeInclusive<usize> = 1..=16;

/// Where wavebreak keeps its files. Neither folder need exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folders {
    pub config: PathBuf,
    pub state: PathBuf,
}

impl Folders {
    /// Follows the XDG base directory specification.
    pub fn find() -> Result<Folders> {
        let xdg = etcetera::base_strategy::Xdg::new().context("cannot find the home folder; set HOME")?;
        let state = xdg.state_dir().unwrap_or_else(|| xdg.data_dir());
        Ok(Folders { config: xdg.config_dir().join("wavebreak"), state: state.join("wavebreak") })
    }
}

/// The settings in force. [`reference`] describes each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub theme: Option<String>,
    pub gdb: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub tab_width: usize,
    pub remember: bool,
    pub recordings_kept: usize,
    /// `(from, to)`, in the order written.
    pub source_map: Vec<(String, String)>,
    pub key_preset: KeyPreset,
    /// In the order written.
    pub keys: Vec<Binding>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            theme: None,
            gdb: None,
            ascii: false,
            mouse: true,
            tab_width: 4,
            remember: true,
            recordings_kept: 20,
            source_map: Vec::new(),
            key_preset: KeyPreset::default(),
            keys: Vec::new(),
        }
    }
}

impl Config {
    /// Reads `explicit`, which must exist, or else `config.toml` in the config folder, which need not.
    pub fn load(explicit: Option<&Path>, folders: &Folders) -> Result<Config> {
        let usual = folders.config.join("config.toml");
        if explicit.is_none() && !usual.exists() {
            return Ok(Config::default());
        }
        Config::parse(&UserFile::read(explicit.unwrap_or(&usual))?)
    }

    fn parse(file: &UserFile) -> Result<Config> {
        let written: ConfigFile = toml::from_str(&file.text).map_err(|error| file.toml_error(&error))?;
        let default = Config::default();
        if let Some(width) = &written.tab_width
            && !TAB_WIDTHS.contains(width.get_ref())
        {
            let (least, most) = TAB_WIDTHS.into_inner();
            let message = format!("tab_width must be from {least} to {most}");
            return Err(file.error(width.span(), message));
        }
        Ok(Config {
            theme: written.theme,
            gdb: written.gdb,
            ascii: written.ascii.unwrap_or(default.ascii),
            mouse: written.mouse.unwrap_or(default.mouse),
            tab_width: written.tab_width.map_or(default.tab_width, Spanned::into_inner),
            remember: written.remember.unwrap_or(default.remember),
            recordings_kept: written.recordings_kept.unwrap_or(default.recordings_kept),
            source_map: entries(file, written.source_map)?
                .into_iter()
                .map(|(from, to)| (from.into_inner(), to))
                .collect(),
            key_preset: written.key_preset,
            keys: keys::bindings(file, entries(file, written.keys)?)?,
        })
    }
}

/// The file as the user wrote it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    theme: Option<String>,
    gdb: Option<String>,
    ascii: Option<bool>,
    mouse: Option<bool>,
    tab_width: Option<Spanned<usize>>,
    remember: Option<bool>,
    recordings_kept: Option<usize>,
    source_map: Table,
    key_preset: KeyPreset,
    keys: Table,
}

type Table = BTreeMap<Spanned<String>, String>;

/// A table's entries in the order written. TOML puts a setting that is added at the end of a file
/// inside the last table, where it would silently do nothing, so that is refused.
fn entries(file: &UserFile, table: Table) -> Result<Vec<(Spanned<String>, String)>> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    match entries.iter().find(|(name, _)| reference::is_setting(name.get_ref())) {
        Some((name, _)) => {
            let message = format!("`{name}` is a setting; move it above the first [table]");
            Err(file.error(name.span(), message))
        }
        None => Ok(entries),
    }
}

#[cfg(test)]
mod tests;
