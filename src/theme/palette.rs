//! The words of a theme file: named colours, and styles such as `bold red on panel`.

use anyhow::{Context, Result};
use ratatui::style::{Color, Modifier, Style};
use rustc_hash::FxHashMap;

use super::{ColourDepth, colour};

pub(super) struct Palette {
    colours: FxHashMap<String, Color>,
    depth: ColourDepth,
}

impl Palette {
    pub fn new(depth: ColourDepth) -> Palette {
        Palette { colours: FxHashMap::default(), depth }
    }

    /// Names a colour. In `#402028 or 52`, the second is for terminals with 256 colours, whose
    /// nearest match to a dark or pale tint is a grey.
    pub fn define(&mut self, name: &str, value: &str) -> Result<()> {
        let literal = |word: &str| {
            colour::parse(word.trim())
                .with_context(|| format!("`{word}` is not a colour; write #rrggbb, 0 to 255, or a terminal colour"))
        };
        let (full, reduced) = value.split_once(" or ").unwrap_or((value, value));
        let (full, reduced) = (literal(full)?, literal(reduced)?);
        let colour = if self.depth == ColourDepth::Ansi256 { reduced } else { full };
        self.colours.insert(name.to_owned(), colour);
        Ok(())
    }

    pub fn colour(&self, word: &str) -> Result<Color> {
        let colour = self.colours.get(word).copied().or_else(|| colour::parse(word));
        colour
            .map(|colour| self.depth.fit(colour))
            .with_context(|| format!("`{word}` is not in the palette, nor #rrggbb, 0 to 255, or a terminal colour"))
    }

    pub fn style(&self, words: &str) -> Result<Style> {
        let mut style = Style::new();
        let mut words = words.split_whitespace();
        while let Some(word) = words.next() {
            style = match word {
                "bold" => style.add_modifier(Modifier::BOLD),
                "dim" => style.add_modifier(Modifier::DIM),
                "not-dim" => style.remove_modifier(Modifier::DIM),
                "italic" => style.add_modifier(Modifier::ITALIC),
                "underline" => style.add_modifier(Modifier::UNDERLINED),
                "reverse" => style.add_modifier(Modifier::REVERSED),
                "on" => style.bg(self.colour(words.next().context("`on` needs a colour")?)?),
                _ => style.fg(self.colour(word)?),
            };
        }
        Ok(style)
    }
}
