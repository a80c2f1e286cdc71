//! Which line of the action language each key runs.

use anyhow::{Context, Result, bail};
use crokey::KeyCombination;

use super::{PaneId, actions};
use crate::config::{Config, KeyPreset, parse_key};

/// cgdb's own keys, where they differ from ours.
const CGDB: [(&str, &str); 15] = [
    ("f5", "run"),
    ("f6", "continue"),
    ("f7", "finish"),
    ("f8", "next"),
    ("f10", "step"),
    ("n", "search-next"),
    ("N", "search-previous"),
    ("t", "temporary-break"),
    ("g", "top"),
    ("G", "bottom"),
    ("ctrl-f", "page-down"),
    ("ctrl-b", "page-up"),
    ("=", "taller"),
    ("-", "shorter"),
    ("T", "pane program"),
];

pub struct Keymap {
    /// The first that fits wins: the user's, a pane's, the preset's, then the usual ones.
    bindings: Vec<Binding>,
}

struct Binding {
    key: KeyCombination,
    name: String,
    pane: Option<PaneId>,
    line: String,
}

impl Keymap {
    pub fn new(config: &Config) -> Result<Self> {
        let mut bindings = Vec::new();
        for binding in &config.keys {
            let line = binding.action.trim().trim_start_matches(':');
            let name = actions::split(line).0;
            let Some(group) = actions::groups()
                .find(|group| group.actions.iter().any(|action| action.name.eq_ignore_ascii_case(name)))
            else {
                bail!("{}: {}", binding.origin, actions::unknown(name));
            };
            let name = crokey::KeyCombinationFormat::default()
                .with_implicit_shift()
                .with_lowercase_modifiers()
                .to_string(binding.key);
            let name = if name.len() > 1 { name.to_lowercase() } else { name };
            bindings.push(Binding { key: binding.key, name, pane: group.pane, line: line.into() });
        }
        let usual = |in_pane: bool| {
            let groups = actions::groups().filter(move |group| group.pane.is_some() == in_pane);
            groups.flat_map(|group| {
                group.actions.iter().flat_map(|action| action.bindings()).map(|(key, line)| (key, line, group.pane))
            })
        };
        let preset = CGDB
            .iter()
            .filter(|_| config.key_preset == KeyPreset::Cgdb)
            .map(|&(key, line)| (key, line.to_owned(), None));
        for (name, line, pane) in usual(true).chain(preset).chain(usual(false)) {
            bindings.push(Binding {
                key: parse_key(name).with_context(|| format!("the key of `{line}`"))?,
                name: name.into(),
                pane,
                line,
            });
        }
        Ok(Self { bindings })
    }

    pub fn line_for(&self, key: KeyCombination, pane: PaneId) -> Option<&str> {
        self.bindings
            .iter()
            .find(|binding| binding.key == key && binding.pane.is_none_or(|own| own == pane))
            .map(|binding| &*binding.line)
    }

    /// The first key that runs this line in this pane.
    pub fn key_in(&self, pane: PaneId, line: &str) -> Option<String> {
        self.bindings
            .iter()
            .find(|binding| binding.line == line && self.line_for(binding.key, pane) == Some(line))
            .map(Binding::shown)
    }

    /// The first key that runs this line, in its own pane if it has one.
    pub fn key_for(&self, line: &str) -> Option<String> {
        self.effective().find(|binding| binding.line == line).map(Binding::shown)
    }

    /// Every key that runs this action, with any argument.
    pub fn keys_of(&self, action: &str, pane: Option<PaneId>) -> Vec<String> {
        self.effective()
            .filter(|binding| binding.pane == pane && actions::split(&binding.line).0 == action)
            .map(Binding::shown)
            .collect()
    }

    fn effective(&self) -> impl Iterator<Item = &Binding> {
        let is_shadowed = |(index, binding): &(usize, &Binding)| {
            self.bindings[..*index]
                .iter()
                .any(|earlier| earlier.key == binding.key && (earlier.pane.is_none() || earlier.pane == binding.pane))
        };
        self.bindings.iter().enumerate().filter(move |entry| !is_shadowed(entry)).map(|(_, binding)| binding)
    }
}

impl Binding {
    fn shown(&self) -> String {
        match &*self.name {
            "space" => "␣".into(),
            "up" => "↑".into(),
            "down" => "↓".into(),
            "left" => "←".into(),
            "right" => "→".into(),
            name if name.len() > 1 && name.starts_with('f') => name.to_uppercase(),
            name => name.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_usual_key_is_bound_twice() {
        let keymap = Keymap::new(&Config::default()).unwrap();
        let hidden: Vec<_> = keymap
            .bindings
            .iter()
            .filter(|binding| !keymap.effective().any(|other| std::ptr::eq(other, *binding)))
            .map(|binding| &binding.line)
            .collect();
        assert!(hidden.is_empty(), "{hidden:?}");
    }

    #[test]
    fn the_cgdb_preset_replaces_keys_and_their_hints() {
        let keymap = Keymap::new(&Config { key_preset: KeyPreset::Cgdb, ..Config::default() }).unwrap();
        assert_eq!(keymap.line_for(parse_key("f10").unwrap(), PaneId::Source), Some("step"));
        assert_eq!(keymap.key_for("next").as_deref(), Some("F8"));
    }
}
