//! asciicast v2: a header, then one line of JSON for each change to the terminal.
//!
//! The escape sequences are written here because crossterm's depend on the environment.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Cell;
use ratatui::layout::Size;
use ratatui::style::{Color, Modifier};
use serde_json::json;

use crate::theme::colour_index;

const HIDE_CURSOR: &str = "\x1b[?25l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const PLAIN: &str = "\x1b[0m";
const CLEAR: &str = "\x1b[2J";

/// Unbuffered, so that a session that is killed leaves a film that plays.
pub(super) struct Cast {
    file: File,
}

impl Cast {
    pub fn new(mut file: File, Size { width, height }: Size) -> Result<Cast> {
        let env = json!({"TERM": "xterm-256color"});
        let header = json!({"version": 2, "width": width, "height": height, "env": env});
        file.write_all(format!("{header}\n").as_bytes())?;
        let mut cast = Cast { file };
        cast.event(Duration::ZERO, "o", &[HIDE_CURSOR, PLAIN, CLEAR].concat())?;
        Ok(cast)
    }

    pub fn frame(&mut self, at: Duration, resized: Option<Size>, changes: &[(u16, u16, &Cell)]) -> Result<()> {
        let mut output = String::new();
        if let Some(Size { width, height }) = resized {
            self.event(at, "r", &format!("{width}x{height}"))?;
            output += CLEAR;
        }
        let (mut cursor, mut pen) = (None, None);
        for &(x, y, cell) in changes {
            if cursor != Some((x, y)) {
                output += &format!("\x1b[{};{}H", y + 1, x + 1);
            }
            if pen.replace(cell.style()) != Some(cell.style()) {
                output += &rendition(cell);
            }
            output += cell.symbol();
            cursor = Some((x + 1, y));
        }
        self.event(at, "o", &(output + PLAIN))
    }

    /// Leaves the cursor on the last line, where the viewer's prompt will not spoil the screen.
    pub fn finish(mut self, at: Duration, height: u16) -> Result<()> {
        self.event(at, "o", &format!("\x1b[{height};1H{SHOW_CURSOR}"))
    }

    fn event(&mut self, at: Duration, kind: &str, data: &str) -> Result<()> {
        let event = json!([at.as_millis() as f64 / 1000.0, kind, data]);
        Ok(self.file.write_all(format!("{event}\n").as_bytes())?)
    }
}

fn rendition(cell: &Cell) -> String {
    let modifiers = [
        (Modifier::BOLD, ";1"),
        (Modifier::DIM, ";2"),
        (Modifier::ITALIC, ";3"),
        (Modifier::UNDERLINED, ";4"),
        (Modifier::REVERSED, ";7"),
        (Modifier::CROSSED_OUT, ";9"),
    ];
    let in_use = modifiers.into_iter().filter(|(modifier, _)| cell.modifier.contains(*modifier));
    let modifiers: String = in_use.map(|(_, code)| code).collect();
    format!("\x1b[0{modifiers}{}{}m", colour(cell.fg, 38), colour(cell.bg, 48))
}

fn colour(colour: Color, layer: u8) -> String {
    match (colour, colour_index(colour)) {
        (Color::Rgb(r, g, b), _) => format!(";{layer};2;{r};{g};{b}"),
        (_, Some(index)) => format!(";{layer};5;{index}"),
        (_, None) => String::new(),
    }
}
