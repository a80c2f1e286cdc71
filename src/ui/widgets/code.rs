//! What the source and ISA panes share: a cursor that the other follows, sideways scrolling, and a search.

use anyhow::{Context, Result};
use ratatui::layout::Position;

use super::{Cursor, Move, occurrences};
use crate::protocol::SourceLine;

const SIDEWAYS: usize = 8;

#[derive(Default)]
pub struct CodeView {
    pub cursor: Cursor,
    /// The first column of the text that shows.
    pub column: usize,
    pub pattern: String,
    /// As last drawn, with the line numbers or offsets.
    pub gutter_width: u16,
    /// Whether the user has moved the cursor since the last frame.
    has_moved: bool,
    followed_moves: u64,
}

/// The line under the cursor of one code pane, which the other one follows.
#[derive(Default)]
pub struct LinkedLine {
    pub line: Option<SourceLine>,
    /// Counts the user's moves, so that each is followed once.
    moves: u64,
}

impl CodeView {
    pub fn go(&mut self, resume_kind: Move) {
        match resume_kind {
            Move::Left => self.column = self.column.saturating_sub(SIDEWAYS),
            Move::Right => self.column += SIDEWAYS,
            _ => {
                self.cursor.go(resume_kind);
                self.has_moved = true;
            }
        }
    }

    /// Goes to a row that the user chose, and takes the other pane along.
    pub fn lead_to(&mut self, index: usize) {
        self.cursor.jump(index);
        self.has_moved = true;
    }

    /// A click in the gutter sets a breakpoint.
    pub fn click(&mut self, at: Position) -> Option<String> {
        self.has_moved = self.cursor.click(at.y);
        (self.has_moved && at.x < self.gutter_width).then(|| "break".into())
    }

    /// Goes to the next of `length` rows that holds the pattern. `place` says where it was sought.
    pub fn search<'t>(
        &mut self,
        pattern: Option<&str>,
        backwards: bool,
        length: usize,
        text_of: impl Fn(usize) -> &'t str,
        place: &str,
    ) -> Result<()> {
        self.pattern = pattern.unwrap_or(&self.pattern).into();
        if !self.pattern.is_empty() {
            let has_match = |&index: &usize| !occurrences(text_of(index), &self.pattern).is_empty();
            let found = self.cursor.search_order(length, backwards).find(has_match);
            self.lead_to(found.with_context(|| format!("`{}` is not {place}", self.pattern))?);
        }
        Ok(())
    }

    /// Tells the other pane of a move to `here`, or gives the line that the other has moved to. Call it once a frame.
    pub fn exchange(&mut self, link: &mut LinkedLine, here: Option<SourceLine>) -> Option<SourceLine> {
        let mut to_follow = None;
        if std::mem::take(&mut self.has_moved) {
            (link.line, link.moves) = (here, link.moves + 1);
        } else if link.moves != self.followed_moves {
            to_follow = link.line.clone();
        }
        self.followed_moves = link.moves;
        to_follow
    }
}
