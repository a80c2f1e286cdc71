//! A cursor in a list of rows, and the window that scrolls with it.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Top,
    Bottom,
    /// The wheel: the window moves, and drags the cursor only at its edge.
    Scroll(isize),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub index: usize,
    top: usize,
    /// As last drawn.
    height: usize,
    length: usize,
    has_jumped: bool,
    /// The rows under the cursor that the last jump should also bring into view.
    wanted_below: usize,
    /// A row this far down is to be in view too, but only if both can be.
    companion: usize,
}

impl Cursor {
    pub fn go(&mut self, resume_kind: Move) {
        let page = self.height.saturating_sub(1).max(1);
        self.has_jumped = false;
        self.index = match resume_kind {
            Move::Up => self.index.saturating_sub(1),
            Move::Down => self.index + 1,
            Move::PageUp => self.index.saturating_sub(page),
            Move::PageDown => self.index + page,
            Move::Top => 0,
            Move::Bottom => usize::MAX,
            Move::Left | Move::Right => self.index,
            Move::Scroll(rows) => {
                self.top = self.top.saturating_add_signed(rows).min(self.length.saturating_sub(self.height));
                self.index.clamp(self.top, self.top + self.height.saturating_sub(1))
            }
        }
        .min(self.length.saturating_sub(1));
    }

    /// Goes to a row and shows it with its surroundings.
    pub fn jump(&mut self, index: usize) {
        self.jump_showing(index, 0);
    }

    /// Goes to a row, and shows as many as fit of the rows that belong under it.
    pub fn jump_showing(&mut self, index: usize, below: usize) {
        (self.index, self.has_jumped, self.wanted_below, self.companion) = (index, true, below, 0);
    }

    /// Goes to a row, and shows the one that is this many rows under it too, if both fit.
    pub fn jump_with(&mut self, index: usize, distance: usize) {
        self.jump(index);
        self.companion = distance;
    }

    /// Goes to a row of the window, if it has one there.
    pub fn click(&mut self, row: u16) -> bool {
        let index = self.top + usize::from(row);
        let is_shown = usize::from(row) < self.height && index < self.length;
        if is_shown {
            (self.index, self.has_jumped) = (index, false);
        }
        is_shown
    }

    /// The rows to draw. Call it once a frame.
    pub fn window(&mut self, length: usize, height: u16) -> Range<usize> {
        let height = usize::from(height);
        self.index = self.index.min(length.saturating_sub(1));
        // After a jump the window depends on the row alone and turns by half pages: a step then redraws
        // little, and a replay looks as the live session did.
        if self.has_jumped {
            let half = (height / 2).max(1);
            self.top = self.index.saturating_sub(height / 3) / half * half;
            let below = self.wanted_below.max(if self.companion < height { self.companion } else { 0 });
            self.top = self.top.max((self.index + below + 1).saturating_sub(height));
        }
        self.top = self
            .top
            .clamp((self.index + 1).saturating_sub(height.max(1)), self.index)
            .min(length.saturating_sub(height));
        (self.length, self.height) = (length, height);
        self.top..length.min(self.top + height)
    }

    /// How many rows lie below the window.
    pub fn rows_below(&self) -> usize {
        self.length.saturating_sub(self.top + self.height)
    }

    /// The rows after the cursor, or before it, going round.
    pub fn search_order(&self, length: usize, backwards: bool) -> impl Iterator<Item = usize> + use<> {
        let start = self.index.min(length);
        (1..=length).map(move |step| (if backwards { start + length - step } else { start + step }) % length)
    }
}
