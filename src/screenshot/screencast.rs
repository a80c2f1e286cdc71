//! A sequence of screens, written as asciicast or as an animated PNG.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Size;

use super::animation::Animation;
use super::asciicast::Cast;
use super::cells::{self, blank};
use crate::output::{FileKind, OutputFile};

pub struct Screencast {
    path: PathBuf,
    format: Format,
    /// What a viewer sees now, with its corner at the origin.
    shown: Buffer,
    /// The time of the latest frame. Time never goes back, whatever the caller says.
    now: Duration,
}

enum Format {
    Cast(Cast),
    Animation(Animation),
}

impl Screencast {
    /// Starts an animated PNG if the name ends in `.png`, and otherwise asciicast v2.
    pub fn create(path: impl AsRef<Path>, width: u16, height: u16) -> Result<Screencast> {
        let path = path.as_ref();
        let extension = super::extension(path);
        ensure!(
            !["gif", "svg", "mp4", "webm", "webp"].contains(&extension.as_str()),
            "cannot film to {}: name a .cast file for asciicast, or a .png for an animation",
            path.display()
        );
        let size = Size::new(width, height);
        let format = match extension.as_str() {
            "png" => Format::Animation(Animation::new(OutputFile::new(path, FileKind::Png).draft()?, size)),
            _ => {
                let file = OutputFile::new(path, FileKind::Asciicast).create()?;
                Format::Cast(Cast::new(file, size).with_context(|| cannot_write(path))?)
            }
        };
        Ok(Screencast { path: path.to_owned(), format, shown: blank(size), now: Duration::ZERO })
    }

    /// Shows `screen` from the time `at`. Its size may differ from the last one's.
    pub fn frame(&mut self, at: Duration, screen: &Buffer) -> Result<()> {
        self.now = self.now.max(at);
        let size = screen.area.as_size();
        let resized = (size != self.shown.area.as_size()).then_some(size);
        if resized.is_some() {
            self.shown = blank(size);
        }
        let next = visible(screen);
        let changes = self.shown.diff(&next);
        if resized.is_some() || !changes.is_empty() {
            match &mut self.format {
                Format::Cast(cast) => {
                    cast.frame(self.now, resized, &changes).with_context(|| cannot_write(&self.path))?
                }
                Format::Animation(animation) => animation.frame(self.now, size, &changes),
            }
        }
        self.shown = next;
        Ok(())
    }

    /// Holds the last screen until `at`, and completes the file.
    pub fn finish(self, at: Duration) -> Result<()> {
        let end = self.now.max(at);
        let finished = match self.format {
            Format::Cast(cast) => cast.finish(end, self.shown.area.height),
            Format::Animation(animation) => animation.finish(end),
        };
        finished.with_context(|| cannot_write(&self.path))
    }
}

/// The screen at the origin, with nothing unprintable and nothing under its wide symbols.
fn visible(screen: &Buffer) -> Buffer {
    let mut copy = blank(screen.area.as_size());
    for screen_cell in cells::cells(screen) {
        let cell = &screen[(screen.area.x + screen_cell.x, screen.area.y + screen_cell.y)];
        copy[(screen_cell.x, screen_cell.y)].set_symbol(screen_cell.symbol).set_style(cell.style());
    }
    copy
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
