//! GDB/MI with no front end: the baseline for every figure.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use crate::fixtures::{self, Fixtures};

pub struct BareMi {
    child: Child,
    output: BufReader<Paced>,
}

/// GDB writes each record apart, and runs faster if its reader does not wake for each.
struct Paced {
    pipe: ChildStdout,
    short_reads: usize,
}

impl Read for Paced {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.short_reads > 500 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let length = self.pipe.read(buffer)?;
        self.short_reads = if length < 4096 { self.short_reads + 1 } else { self.short_reads.min(500) };
        Ok(length)
    }
}

impl BareMi {
    pub fn start(fixtures: &Fixtures) -> Self {
        let mut command = fixtures.command("rocgdb");
        let mut child =
            command.args(["-q", "-nx", "-i=mi3"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::with_capacity(1 << 16, Paced { pipe: child.stdout.take().unwrap(), short_reads: 0 });
        Self { child, output }
    }

    pub fn send(&mut self, commands: impl IntoIterator<Item = impl AsRef<str>>) {
        self.output.get_mut().short_reads = 0;
        let text: String = commands.into_iter().map(|command| format!("{}\n", command.as_ref())).collect();
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Skips to the next line that begins so.
    pub fn until(&mut self, start: &str) -> String {
        let mut line = String::new();
        while !line.starts_with(start) {
            assert!(!line.starts_with("^error"), "{line}");
            line.clear();
            assert!(self.output.read_line(&mut line).unwrap() > 0, "GDB ended");
        }
        line
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.send([command]);
        self.until("^done")
    }

    pub fn settle(&self) {
        fixtures::settle(self.child.id(), || std::thread::sleep(Duration::from_millis(100)));
    }
}

impl Drop for BareMi {
    fn drop(&mut self) {
        fixtures::kill_process_tree(&mut self.child);
    }
}
