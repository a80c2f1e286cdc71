//! Key names and the `[keys]` table.

use anyhow::{Result, anyhow};
use crokey::KeyCombination;
use crossterm::event::{KeyCode, KeyModifiers};
use serde::Deserialize;
use toml::Spanned;

use super::UserFile;

/// The keys that apply before the user's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyPreset {
    #[default]
    #[serde(alias = "GDB")]
    Gdb,
    #[serde(alias = "CGDB")]
    Cgdb,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub key: KeyCombination,
    pub action: String,
    /// `FILE:LINE`, for whoever finds that the action does not exist.
    pub origin: String,
}

/// Parses a name such as `n`, `N`, `ctrl-n` or `F10` into what that key's event converts to.
pub fn parse_key(name: &str) -> Result<KeyCombination> {
    let mut key = crokey::parse(name)
        .ok()
        .filter(|key| key.is_ansi_compatible())
        .ok_or_else(|| anyhow!("`{name}` is not a key; write one like n, N, ctrl-n, alt-left, space or f10"))?;
    // crokey folds `N` into `n`. So do terminals, but only while Control is held.
    let last_word = name.rsplit('-').next().unwrap_or(name);
    let is_capital = matches!(last_word.as_bytes(), [b'A'..=b'Z']);
    if is_capital && !key.modifiers.contains(KeyModifiers::CONTROL) {
        key.modifiers |= KeyModifiers::SHIFT;
    }
    if *key.codes.first() == KeyCode::Tab && key.modifiers.contains(KeyModifiers::SHIFT) {
        key.codes = KeyCode::BackTab.into();
    }
    Ok(key.normalized())
}

pub(super) fn bindings(file: &UserFile, entries: Vec<(Spanned<String>, String)>) -> Result<Vec<Binding>> {
    let mut bindings: Vec<Binding> = Vec::new();
    for (name, action) in entries {
        let key = parse_key(name.get_ref()).map_err(|error| file.error(name.span(), error))?;
        if let Some(earlier) = bindings.iter().find(|binding| binding.key == key) {
            let message = format!("`{name}` is already bound at {}", earlier.origin);
            return Err(file.error(name.span(), message));
        }
        let origin = file.origin(name.span());
        bindings.push(Binding { key, action, origin });
    }
    Ok(bindings)
}
