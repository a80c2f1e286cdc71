//! Screens as text, pictures and screencasts. The same screens always give the same bytes.
//!
//! It sees only cells, and knows nothing of what they show.

mod animation;
mod asciicast;
mod box_drawing;
mod cells;
mod escapes;
mod raster;
mod screencast;
mod svg;

use std::path::Path;

use anyhow::{Result, bail};
use ratatui::buffer::Buffer;

pub use escapes::{is_same_blank, write_cells};
pub use raster::{font_licence, png};
pub use screencast::Screencast;
pub use svg::svg;

use crate::output::{FileKind, OutputFile};

/// The screen's lines, each ended by a newline and without trailing blanks.
pub fn text(screen: &Buffer) -> String {
    let mut text = String::new();
    for y in 0..screen.area.height {
        text.extend(cells::row(screen, y).map(|screen_cell| screen_cell.symbol));
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// Writes the screen in the format that the file's extension names.
pub fn save(screen: &Buffer, path: &Path) -> Result<()> {
    let name = path.display();
    let (kind, bytes) = match extension(path).as_str() {
        "txt" => (FileKind::ScreenText, text(screen).into_bytes()),
        "svg" => (FileKind::Svg, svg(screen).into_bytes()),
        "png" => (FileKind::Png, png(screen)?),
        _ => bail!("cannot save a screenshot as {name}: the name must end in .txt, .svg or .png"),
    };
    OutputFile::new(path, kind).write(bytes)
}

fn extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}

#[cfg(test)]
mod tests;
