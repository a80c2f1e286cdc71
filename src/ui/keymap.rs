//! Which line of the action language each key runs.

use anyhow::{Context, Result};
use crokey::{KeyCombination, KeyCombinationFormat};

use super::{Action, ActionGroup, PaneId, actions};
use crate::config::{self, Config, KeyPreset, parse_key};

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
    is_ascii: bool,
}

struct Binding {
    key: KeyCombination,
    name: String,
    pane: Option<PaneId>,
    line: String,
}

impl Keymap {
    pub fn new(config: &Config) -> Result<Self> {
        let mut bindings = Vec::<Binding>::new();
        let users = config.keys.iter().map(Binding::of_user);
        let preset = CGDB.iter().filter(|_| config.key_preset == KeyPreset::Cgdb);
        let preset = preset.map(|&(key, line)| Binding::new(key, line.into(), None));
        let (in_panes, general): (Vec<_>, Vec<_>) = actions::groups().partition(|group| group.pane.is_some());
        for binding in users.chain(usual(in_panes)).chain(preset).chain(usual(general)) {
            let binding = binding?;
            if !bindings.iter().any(|earlier| earlier.hides(&binding)) {
                bindings.push(binding);
            }
        }
        Ok(Self { bindings, is_ascii: config.ascii })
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
            .map(|binding| self.shown(&binding.name))
    }

    /// The first key that runs this line, in its own pane if it has one.
    pub fn key_for(&self, line: &str) -> Option<String> {
        self.bindings.iter().find(|binding| binding.line == line).map(|binding| self.shown(&binding.name))
    }

    /// What to press for an action: its key, else its name for the palette.
    pub fn way_to(&self, line: &str) -> String {
        self.key_for(line).unwrap_or_else(|| format!(":{line}"))
    }

    /// Every key that runs this action, with any argument.
    pub fn keys_of(&self, action: &str, pane: Option<PaneId>) -> Vec<String> {
        self.bindings
            .iter()
            .filter(|binding| binding.pane == pane && actions::split(&binding.line).0 == action)
            .map(|binding| self.shown(&binding.name))
            .collect()
    }

    /// A key's name as the screen has it. In ASCII a symbol's look-alike would be taken for another key.
    pub fn shown(&self, name: &str) -> String {
        match name {
            _ if name.len() > 1 && name.starts_with('f') => name.to_uppercase(),
            _ if self.is_ascii => name.into(),
            "space" => "␣".into(),
            "up" => "↑".into(),
            "down" => "↓".into(),
            "left" => "←".into(),
            "right" => "→".into(),
            _ => name.into(),
        }
    }
}

impl Binding {
    fn new(key: &str, line: String, pane: Option<PaneId>) -> Result<Self> {
        Ok(Self { key: parse_key(key).with_context(|| format!("the key of `{line}`"))?, name: key.into(), pane, line })
    }

    fn of_user(binding: &config::Binding) -> Result<Self> {
        let line = binding.action.trim().trim_start_matches(':');
        let action = actions::split(line).0;
        let group = actions::groups().find(|group| group.action(action).is_some());
        let group = group.with_context(|| format!("{}: {}", binding.origin, actions::unknown(action)))?;
        let format = KeyCombinationFormat::default().with_implicit_shift().with_lowercase_modifiers();
        let name = format.to_string(binding.key);
        let name = if name.len() > 1 { name.to_lowercase() } else { name };
        Ok(Self { key: binding.key, name, pane: group.pane, line: line.into() })
    }

    fn hides(&self, later: &Self) -> bool {
        self.key == later.key && (self.pane.is_none() || self.pane == later.pane)
    }
}

fn usual(groups: Vec<&'static ActionGroup>) -> impl Iterator<Item = Result<Binding>> {
    groups.into_iter().flat_map(|group| {
        let keys = group.actions.iter().flat_map(Action::bindings);
        keys.map(|(key, line)| Binding::new(key, line, group.pane))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_usual_key_is_bound_twice() {
        let keymap = Keymap::new(&Config::default()).unwrap();
        assert_eq!(keymap.bindings.len(), usual(actions::groups().collect()).count());
    }

    #[test]
    fn the_cgdb_preset_replaces_keys_and_their_hints() {
        let keymap = Keymap::new(&Config { key_preset: KeyPreset::Cgdb, ..Config::default() }).unwrap();
        assert_eq!(keymap.line_for(parse_key("f10").unwrap(), PaneId::Source), Some("step"));
        assert_eq!(keymap.key_for("next").as_deref(), Some("F8"));
    }
}
