//! Colours by role, from TOML files, fitted to what the terminal can show.
//!
//! It knows nothing of the debugger or of panes. `docs/themes.md` describes the files.

mod ascii;
mod colour;
mod depth;
mod file;
mod palette;
mod role;
mod source;

use std::path::Path;

use anyhow::Result;
use ratatui::style::{Color, Style};
use syntect::parsing::Scope;

pub use ascii::to_ascii;
pub use colour::{Rgb, colour_index, rgb};
pub use depth::ColourDepth;
pub use file::BUILT_IN;
pub use role::Role;
use source::SourceColours;

#[derive(Clone, Debug)]
pub struct Theme {
    depth: ColourDepth,
    styles: [Style; Role::ALL.len()],
    /// Never empty.
    heat: Vec<Color>,
    source: Option<SourceColours>,
}

impl Theme {
    /// Loads a theme by name, or from a `.toml` or `.tmTheme` file. A theme in `user_folder`
    /// hides the built-in one of its name.
    pub fn load(name_or_file: &str, user_folder: Option<&Path>, depth: ColourDepth) -> Result<Theme> {
        let theme = file::load(name_or_file, user_folder, depth)?;
        Ok(match depth {
            ColourDepth::None => theme.without_colour(),
            // Sixteen unknown colours cannot approximate a palette.
            ColourDepth::Ansi16 if !theme.colours().all(colour::is_terminals_own) => file::load("ansi", None, depth)?,
            _ => theme,
        })
    }

    pub fn style(&self, role: Role) -> Style {
        self.styles[role as usize]
    }

    /// The foreground for a value from 0 (cold) to 1 (hot).
    pub fn heat(&self, fraction: f64) -> Style {
        let fraction = if fraction.is_nan() { 0.0 } else { fraction.clamp(0.0, 1.0) };
        let position = fraction * (self.heat.len() - 1) as f64;
        let (below, above) = (self.heat[position as usize], self.heat[position.ceil() as usize]);
        self.foreground(colour::blend(below, above, position.fract()))
    }

    /// The style that this theme's `.tmTheme` gives source text, if it has one.
    pub fn source_style(&self, scopes: &[Scope]) -> Option<Style> {
        Some(self.source.as_ref()?.style(scopes, self.depth))
    }

    fn foreground(&self, colour: Color) -> Style {
        match self.depth {
            ColourDepth::None => Style::new(),
            depth => Style::new().fg(depth.fit(colour)),
        }
    }

    fn colours(&self) -> impl Iterator<Item = Color> {
        let of_roles = self.styles.iter().flat_map(|style| [style.fg, style.bg]);
        let scales = self.heat.iter().copied();
        of_roles.flatten().chain(scales)
    }

    fn without_colour(self) -> Theme {
        let styles = Role::ALL.map(depth::without_colour);
        Theme { styles, source: None, ..self }
    }
}

#[cfg(test)]
mod tests;
