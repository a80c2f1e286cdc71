//! A front end on an emulated terminal, timed by when its output arrives.

use std::io::{Read, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use regex::Regex;

use crate::fixtures::{self, Fixtures, milliseconds};

const COLUMNS: u16 = 160;
const ROWS: u16 = 48;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Screen {
    pub launched: Instant,
    pub bytes_received: usize,
    child: std::process::Child,
    pty: Arc<pty_process::blocking::Pty>,
    output: mpsc::Receiver<(Instant, Vec<u8>)>,
    emulator: vt100::Parser,
    latest: Instant,
}

impl Screen {
    pub fn open(fixtures: &Fixtures, term: &str, words: &[&str]) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(pty_process::Size::new(ROWS, COLUMNS)).unwrap();
        let command = pty_process::blocking::Command::new(words[0])
            .args(&words[1..])
            .current_dir(fixtures.path(""))
            .envs(fixtures.environment());
        let command = command.envs([("TERM", term), ("LANG", "C.UTF-8"), ("NCURSES_NO_UTF8_ACS", "1")]);
        let (pty, (sender, output)) = (Arc::new(pty), mpsc::channel());
        let launched = Instant::now();
        let child = command.spawn(pts).unwrap();
        let reader = pty.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = (&*reader).read(&mut buffer)
                && sender.send((Instant::now(), buffer[..length].to_vec())).is_ok()
            {}
        });
        Self {
            launched,
            bytes_received: 0,
            child,
            pty,
            output,
            emulator: vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0),
            latest: launched,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, keys: &str) -> Instant {
        let now = Instant::now();
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        now
    }

    /// Gives the arrival of the output that made a row match.
    pub fn until(&mut self, pattern: &str) -> Instant {
        let (regex, deadline) = (Regex::new(pattern).unwrap(), Instant::now() + TIMEOUT);
        while !self.emulator.screen().rows(0, COLUMNS).any(|row| regex.is_match(&row)) {
            assert!(self.take_output(deadline), "no /{pattern}/ on:\n{}", self.emulator.screen().contents());
        }
        self.latest
    }

    /// The milliseconds from the last of these keys, on a quiet screen, to a row that matches.
    pub fn time(&mut self, keys: &str, pattern: &str) -> f64 {
        let sent = self.finish_typing(keys);
        milliseconds(sent, self.until(pattern))
    }

    /// The milliseconds from the last of these keys to the end of the first frame that answers it.
    pub fn time_frame(&mut self, keys: &str) -> f64 {
        let sent = self.finish_typing(keys);
        assert!(self.take_output(sent + TIMEOUT), "{keys:?} changed nothing");
        while self.take_output(Instant::now() + Duration::from_millis(1)) {}
        milliseconds(sent, self.latest)
    }

    pub fn finish_typing(&mut self, keys: &str) -> Instant {
        let (start, last) = if keys.starts_with('\x1b') { ("", keys) } else { keys.split_at(keys.len() - 1) };
        self.send(start);
        self.settle();
        self.send(last)
    }

    pub fn pause(&mut self, duration: Duration) {
        let deadline = Instant::now() + duration;
        while self.take_output(deadline) {}
    }

    pub fn settle(&mut self) {
        fixtures::settle(self.pid(), || self.pause(Duration::from_millis(100)));
    }

    /// The arrival of the latest output.
    pub fn latest(&self) -> Instant {
        self.latest
    }

    fn take_output(&mut self, deadline: Instant) -> bool {
        let Ok((arrived, bytes)) = self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) else {
            return false;
        };
        self.emulator.process(&bytes);
        (self.latest, self.bytes_received) = (arrived, self.bytes_received + bytes.len());
        true
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        fixtures::kill_process_tree(&mut self.child);
    }
}
