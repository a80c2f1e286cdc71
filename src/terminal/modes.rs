//! Takes the terminal over, and gives it back as it was: on quitting, on a panic, and while suspended.

use std::io::{self, BufWriter, Stdout};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;

/// Buttons and drags in SGR form. crossterm's own command also reports every movement, which ssh would carry.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    shown: Buffer,
    uses_mouse: bool,
}

impl Screen {
    pub fn take(uses_mouse: bool) -> io::Result<Self> {
        let usual_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            release();
            usual_hook(panic);
        }));
        let mut screen = Self {
            backend: CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout())),
            shown: Buffer::default(),
            uses_mouse,
        };
        screen.enter()?;
        Ok(screen)
    }

    /// Sets the modes, which is also needed after a shell or an editor has had the terminal.
    pub fn enter(&mut self) -> io::Result<()> {
        release();
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::Relaxed);
        self.forget();
        queue!(
            self.backend,
            EnterAlternateScreen,
            cursor::Hide,
            EnableBracketedPaste,
            Print(if self.uses_mouse { MOUSE_ON } else { "" })
        )
    }

    /// Makes the next frame a whole one.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    /// Sends the cells that differ from the frame before.
    pub fn show(&mut self, frame: Buffer) -> io::Result<()> {
        if self.shown.area != frame.area {
            self.shown = Buffer::empty(frame.area);
            queue!(self.backend, terminal::Clear(terminal::ClearType::All))?;
        }
        let changes = self.shown.diff(&frame);
        if !changes.is_empty() {
            self.backend.draw(changes.into_iter())?;
        }
        self.shown = frame;
        Backend::flush(&mut self.backend)
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.backend, crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        Backend::flush(&mut self.backend).ok();
        release();
    }
}

/// Errors are ignored: the terminal may be gone, and nothing more can be done for it.
pub fn release() {
    if IS_TAKEN.swap(false, Ordering::Relaxed) {
        execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, cursor::Show, LeaveAlternateScreen).ok();
        terminal::disable_raw_mode().ok();
    }
}
