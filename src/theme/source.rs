//! Colouring source text from a TextMate `.tmTheme`.

use std::io::Cursor;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use ratatui::style::{Color, Modifier, Style};
use rustc_hash::FxHashMap;
use syntect::highlighting::{self, FontStyle, Highlighter, ThemeSet};
use syntect::parsing::Scope;

use super::ColourDepth;
use crate::config::read_text;

const MAX_MATCHES_KEPT: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct SourceColours {
    rules: Arc<highlighting::Theme>,
    /// Matching every selector against every token on every frame would be slow.
    matched: Arc<Mutex<FxHashMap<Vec<Scope>, Style>>>,
}

impl SourceColours {
    pub fn load(path: &Path) -> Result<SourceColours> {
        let rules = ThemeSet::load_from_reader(&mut Cursor::new(read_text(path)?))
            .with_context(|| format!("{} is not a valid .tmTheme file", path.display()))?;
        Ok(SourceColours { rules: Arc::new(rules), matched: Arc::default() })
    }

    pub fn is_for_light_background(&self) -> bool {
        let background = self.rules.settings.background;
        background.is_some_and(|colour| colour.g > 128)
    }

    pub fn style(&self, scopes: &[Scope], depth: ColourDepth) -> Style {
        let mut matched = self.matched.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&style) = matched.get(scopes) {
            return style;
        }
        if matched.len() >= MAX_MATCHES_KEPT {
            matched.clear();
        }
        let style = self.match_rules(scopes, depth);
        matched.insert(scopes.to_vec(), style);
        style
    }

    /// Backgrounds are left out: they would hide the current and the faulting line.
    fn match_rules(&self, scopes: &[Scope], depth: ColourDepth) -> Style {
        let found = Highlighter::new(&self.rules).style_mod_for_stack(scopes);
        let colour = found.foreground.or(self.rules.settings.foreground);
        let mut style = Style::new();
        style.fg = colour.map(|colour| depth.fit(Color::Rgb(colour.r, colour.g, colour.b)));
        for (font, modifier) in [
            (FontStyle::BOLD, Modifier::BOLD),
            (FontStyle::ITALIC, Modifier::ITALIC),
            (FontStyle::UNDERLINE, Modifier::UNDERLINED),
        ] {
            if found.font_style.is_some_and(|fonts| fonts.contains(font)) {
                style = style.add_modifier(modifier);
            }
        }
        style
    }
}
