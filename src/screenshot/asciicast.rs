//! asciicast v2: a header, then one line of JSON for each change to the terminal.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use ratatui::buffer::Cell;
use ratatui::layout::Size;
use serde_json::json;

use super::write_cells;

const HIDE_CURSOR: &str = "\x1b[?25l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const PLAIN: &str = "\x1b[0m";
const CLEAR: &str = "\x1b[2J";

/// Unbuffered, so that a session that is killed leaves a screencast that plays.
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
        let mut output = Vec::new();
        if let Some(Size { width, height }) = resized {
            self.event(at, "r", &format!("{width}x{height}"))?;
            output.extend(CLEAR.as_bytes());
        }
        write_cells(&mut output, changes)?;
        self.event(at, "o", str::from_utf8(&output)?)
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
