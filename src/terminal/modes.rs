//! Takes the terminal over, and gives it back as it was: on quitting, on a panic, and while suspended.

use std::cell::RefCell;
use std::ffi::c_int;
use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use ratatui::buffer::Buffer;

use crate::screenshot::{is_same_blank, write_cells};

/// Buttons and drags in SGR form. crossterm's own command also reports every movement, which ssh would carry.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";

/// Rust's own exit code after a panic.
const PANICKED: i32 = 101;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static WORKER_PANIC: Mutex<Option<String>> = Mutex::new(None);

thread_local! {
    /// Our own handlers of the keyboard's signals, while another program has the keyboard.
    static SET_ASIDE: RefCell<Vec<(c_int, libc::sigaction)>> = RefCell::default();
}

pub struct Screen {
    output: BufWriter<Stdout>,
    shown: Buffer,
    uses_mouse: bool,
}

impl Screen {
    pub fn take(uses_mouse: bool) -> io::Result<Self> {
        let (usual_hook, owner) = (std::panic::take_hook(), thread::current().id());
        std::panic::set_hook(Box::new(move |panic| {
            // A worker thread's panic ends only its own job. It is printed once the terminal has been restored.
            if thread::current().id() != owner && IS_TAKEN.load(Ordering::Relaxed) {
                *WORKER_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic.to_string());
                return;
            }
            restore();
            usual_hook(panic);
            // The runtime would catch a task's panic, and go on drawing over the shell.
            if thread::current().id() == owner {
                std::process::exit(PANICKED);
            }
        }));
        let mut screen =
            Self { output: BufWriter::with_capacity(64 << 10, io::stdout()), shown: Buffer::default(), uses_mouse };
        screen.enter()?;
        Ok(screen)
    }

    /// Sets the modes, which is also needed after a shell or an editor has had the terminal.
    pub fn enter(&mut self) -> io::Result<()> {
        restore();
        terminal::enable_raw_mode()?;
        for (signal, action) in SET_ASIDE.take() {
            swap_action(signal, action);
        }
        IS_TAKEN.store(true, Ordering::Relaxed);
        self.forget();
        queue!(
            self.output,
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

    pub fn shown(&self) -> &Buffer {
        &self.shown
    }

    /// Sends the cells that differ from the frame before.
    pub fn show(&mut self, frame: Buffer) -> io::Result<()> {
        if self.shown.area != frame.area {
            self.shown = Buffer::empty(frame.area);
            queue!(self.output, terminal::Clear(terminal::ClearType::All))?;
        }
        let mut changes = self.shown.diff(&frame);
        changes.retain(|&(x, y, cell)| !is_same_blank(&self.shown, x, y, cell));
        write_cells(&mut self.output, &changes)?;
        self.shown = frame;
        self.output.flush()
    }

    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.output, crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.output.flush().ok();
        restore();
        if let Some(panic) = WORKER_PANIC.lock().ok().and_then(|mut panic| panic.take()) {
            writeln!(io::stderr(), "wavebreak: a worker {panic}").ok();
        }
    }
}

/// Lends the terminal to a shell or an editor, until [`Screen::enter`].
///
/// An editor shares our process group. Its ctrl-c must not end the session, and its ctrl-z must stop us too,
/// or the shell would never get the terminal back.
pub fn release() {
    // Unlike SIG_IGN, a handler is not inherited by the editor.
    extern "C" fn overlook(_: c_int) {}
    let overlook = overlook as extern "C" fn(c_int) as libc::sighandler_t;
    for (signal, handler) in [(libc::SIGINT, overlook), (libc::SIGQUIT, overlook), (libc::SIGTSTP, libc::SIG_DFL)] {
        // SAFETY: all zeros is a valid action, with an empty mask.
        let action =
            libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..unsafe { std::mem::zeroed() } };
        SET_ASIDE.with_borrow_mut(|actions| actions.insert(0, (signal, swap_action(signal, action))));
    }
    restore();
}

fn swap_action(signal: c_int, action: libc::sigaction) -> libc::sigaction {
    let mut before = action;
    // SAFETY: both pointers are valid, and the handler is one that does nothing or one that was installed before.
    unsafe { libc::sigaction(signal, &action, &mut before) };
    before
}

/// Errors are ignored: the terminal may be gone, and nothing more can be done for it.
fn restore() {
    if IS_TAKEN.swap(false, Ordering::Relaxed) {
        execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, cursor::Show, LeaveAlternateScreen).ok();
        terminal::disable_raw_mode().ok();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use bstr::ByteSlice;
    use rustix::termios::tcgetattr;

    use super::*;

    const AS_CHILD: &str = "WAVEBREAK_TEST_PANICS";

    /// The test runs itself again, on a terminal of its own.
    #[test]
    fn a_panic_that_the_runtime_catches_still_restores_the_terminal_and_ends() {
        if std::env::var_os(AS_CHILD).is_some() {
            let _screen = Screen::take(true).unwrap();
            thread::spawn(|| panic!("in a worker")).join().unwrap_err();
            assert!(terminal::is_raw_mode_enabled().unwrap());
            std::panic::catch_unwind(|| panic!("in a task")).unwrap_err();
            std::process::exit(0);
        }
        let (mut pty, side) = pty_process::blocking::open().unwrap();
        let before = format!("{:?}", tcgetattr(&pty).unwrap());
        let this_test = pty_process::blocking::Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "a_panic_that_the_runtime_catches"])
            .env(AS_CHILD, "1");
        let mut child = this_test.spawn(side).unwrap();
        let mut output = Vec::new();
        pty.read_to_end(&mut output).ok();
        assert_eq!(child.wait().unwrap().code(), Some(PANICKED));
        assert_eq!(format!("{:?}", tcgetattr(&pty).unwrap()), before);
        let (on_screen, after) = output.rsplit_once_str("\x1b[?1049l").unwrap();
        assert!(after.contains_str("in a task") && !on_screen.contains_str("in a worker"), "{}", output.as_bstr());
    }
}
