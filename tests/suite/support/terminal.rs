//! A program on a pseudo-terminal, seen through a terminal emulator. Sizes are columns, then rows.

use std::io::{ErrorKind, Read, Write};
use std::num::NonZeroU16;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use pty_process::Size;
use pty_process::blocking::Pty;
use regex::Regex;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;
use rustix::termios::tcgetattr;

use super::Scratch;
use super::run::OwnedChild;
use super::wait::{POLL_INTERVAL, holds_within};

/// Made by [`super::Run::terminal`]. The program is killed when this is dropped.
pub struct Terminal {
    child: OwnedChild,
    emulator: Arc<Mutex<Emulator>>,
    deadline: Duration,
    /// What [`Terminal::termios`] was before the program started.
    pub termios_before: String,
    pub scratch: Scratch,
}

impl Terminal {
    pub(super) fn start(command: Command, scratch: Scratch, deadline: Duration, columns: u16, rows: u16) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(rows, columns)).unwrap();
        fcntl_setfl(&pty, OFlags::NONBLOCK).unwrap();
        let termios_before = termios(&pty);
        let child = OwnedChild(pty_process::blocking::Command::from(command).spawn(pts).unwrap());
        let parser = vt100::Parser::new_with_callbacks(cells(rows), cells(columns), 0, Input::default());
        let emulator = Arc::new(Mutex::new(Emulator { pty, parser, received: Vec::new() }));

        // The program must not block on its output while the test looks elsewhere.
        let background = Arc::downgrade(&emulator);
        thread::spawn(move || {
            while let Some(emulator) = background.upgrade() {
                emulator.lock().unwrap().exchange();
                thread::sleep(POLL_INTERVAL);
            }
        });
        Self { child, emulator, deadline, termios_before, scratch }
    }

    /// Types text or raw bytes.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.emulator().parser.callbacks_mut().0.extend(bytes.as_ref());
        self.emulator().exchange();
        self
    }

    /// Presses keys by name: `"F10 ctrl-c enter j"`. After `esc`, wait for its effect, since a key
    /// straight after it reads as Alt with that key.
    pub fn keys(&mut self, names: &str) -> &mut Self {
        self.send(names.split_whitespace().map(key_sequence).collect::<String>())
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        let mut emulator = self.emulator();
        emulator.parser.set_size(cells(rows), cells(columns));
        emulator.pty.resize(Size::new(rows, columns)).unwrap();
        drop(emulator);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        self.child.signal(signal);
        self
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("the screen holds {text:?}"), |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn wait_for_match(&mut self, pattern: &str) -> &mut Self {
        let regex = Regex::new(pattern).unwrap();
        self.wait_until(&format!("the screen matches {pattern}"), |screen| regex.is_match(screen))
    }

    /// Waits for a condition on the screen's text. Fails at once if the program ends without it.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&str) -> bool) -> &mut Self {
        let (mut met, mut status) = (false, None);
        holds_within(self.deadline, || {
            status = self.child.status();
            met = condition(&self.text());
            met || status.is_some()
        });
        let state = status.map_or("still running".to_owned(), |status| status.to_string());
        assert!(met, "waited in vain until {what} ({state}):\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        holds_within(self.deadline, || self.child.status().is_some());
        let Some(status) = self.child.status() else {
            panic!("still running after {:?}:\n{}", self.deadline, self.text());
        };
        status
    }

    /// The cells, with their colours, and the terminal's modes.
    pub fn screen(&self) -> vt100::Screen {
        self.emulator().parser.screen().clone()
    }

    pub fn rows(&self) -> Vec<String> {
        let screen = self.screen();
        screen.rows(0, screen.size().1.get()).collect()
    }

    pub fn text(&self) -> String {
        self.rows().join("\n")
    }

    /// Every byte that the program has written.
    pub fn received(&self) -> Vec<u8> {
        self.emulator().received.clone()
    }

    /// The line settings that `stty -a` shows, as text to compare.
    pub fn termios(&self) -> String {
        termios(&self.emulator().pty)
    }

    /// The terminal is fit for a shell again.
    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(self.termios(), self.termios_before, "the line settings differ");
        let screen = self.screen();
        assert!(!screen.alternate_screen(), "the alternate screen is still on");
        assert!(!screen.hide_cursor(), "the cursor is still hidden");
        assert!(!screen.bracketed_paste(), "bracketed paste is still on");
        let mouse = screen.mouse_protocol_mode();
        assert!(mouse == vt100::MouseProtocolMode::None, "the mouse is still captured");
    }

    /// The emulator, having seen all that the program has written so far.
    fn emulator(&self) -> MutexGuard<'_, Emulator> {
        let mut emulator = self.emulator.lock().unwrap();
        emulator.exchange();
        emulator
    }
}

struct Emulator {
    pty: Pty,
    parser: vt100::Parser<Input>,
    received: Vec<u8>,
}

impl Emulator {
    fn exchange(&mut self) {
        // The limit is more than a pty buffers, and keeps a flood from outlasting a deadline.
        let seen = self.received.len();
        match (&self.pty).take(256 << 10).read_to_end(&mut self.received) {
            // Linux answers EIO once the program has closed its side.
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) => {}
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                panic!("reading the pty: {error}")
            }
            _ => {}
        }
        self.parser.process(&self.received[seen..]);

        let Input(input) = self.parser.callbacks_mut();
        if let Ok(written) = self.pty.write(input) {
            input.drain(..written);
        }
    }
}

/// Bytes on their way to the program: keys, and a terminal's answers to queries.
#[derive(Default)]
struct Input(Vec<u8>);

impl vt100::Callbacks for Input {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, parameters, action) {
            (None, [[6]], 'n') => write!(self.0, "\x1b[{};{}R", row + 1, column + 1).unwrap(),
            (None, _, 'c') => self.0.extend(b"\x1b[?62c"),
            _ => {}
        }
    }
}

fn termios(pty: &Pty) -> String {
    format!("{:?}", tcgetattr(pty).unwrap())
}

fn cells(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).expect("a terminal is at least 1x1")
}

/// What xterm sends for a key.
fn key_sequence(name: &str) -> String {
    const FUNCTION_KEYS: [&str; 12] =
        ["OP", "OQ", "OR", "OS", "[15~", "[17~", "[18~", "[19~", "[20~", "[21~", "[23~", "[24~"];
    if name.chars().count() == 1 {
        return name.to_owned();
    }
    let name = name.to_ascii_lowercase();
    if let Some(&[letter]) = name.strip_prefix("ctrl-").map(str::as_bytes) {
        return char::from(letter & 0x1f).into();
    }
    if let Some(key) = name.strip_prefix("alt-") {
        return format!("\x1b{}", key_sequence(key));
    }
    if let Some(Ok(number @ 1..=12)) = name.strip_prefix('f').map(str::parse::<usize>) {
        return format!("\x1b{}", FUNCTION_KEYS[number - 1]);
    }
    let sequence = match name.as_str() {
        "enter" => "\r",
        "tab" => "\t",
        "space" => " ",
        "backspace" => "\x7f",
        "esc" => "\x1b",
        "backtab" => "\x1b[Z",
        "up" => "\x1b[A",
        "down" => "\x1b[B",
        "right" => "\x1b[C",
        "left" => "\x1b[D",
        "home" => "\x1b[H",
        "end" => "\x1b[F",
        "delete" => "\x1b[3~",
        "pageup" => "\x1b[5~",
        "pagedown" => "\x1b[6~",
        _ => panic!("no key is named {name}"),
    };
    sequence.to_owned()
}
