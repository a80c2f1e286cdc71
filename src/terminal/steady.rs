//! Keeps the panes still while a step is under way.
//!
//! Drawn as they come, a step's facts would turn every value faint and then bright again. That flickers, and is most
//! of what a step sends over ssh. So for a moment only the header and the code follow, and the rest waits until it
//! is whole.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tokio::time::Instant;

/// Two round trips over a slow link. After it, what is out of date is shown to be.
const LIMIT: Duration = Duration::from_millis(250);

pub struct Steady {
    pub until: Instant,
    /// Where the code was when the step began. If it moves, so does everything else.
    pub code: Vec<Rect>,
}

impl Steady {
    pub fn begin(code: Vec<Rect>) -> Self {
        Self { until: Instant::now() + LIMIT, code }
    }

    /// Puts back into `frame` what must not change yet.
    pub fn apply(&self, shown: &Buffer, frame: &mut Buffer, is_running: bool) {
        if shown.area != frame.area {
            return;
        }
        let follows = |at: &_| !is_running && self.code.iter().any(|code| code.contains(*at));
        for at in shown.area.positions().filter(|at| at.y > 0 && !follows(at)) {
            frame[at].clone_from(&shown[at]);
        }
    }
}
